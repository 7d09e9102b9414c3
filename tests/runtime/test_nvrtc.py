import os
import subprocess
import sys

import pytest

from tests.runtime.kernels import launch, program
from warptune_compiler.core.errors import DeviceError
from warptune_runtime import nvrtc
from warptune_runtime.cache import Cache
from warptune_runtime.errors import CompileError

SMALL = 'extern "C" __global__ void k(float* y) { y[0] = 1; }'
GREEDY = """
extern "C" __global__ void __launch_bounds__(1024, 2) spills(volatile float* y) {
  float held[100];
  _Pragma("unroll") for (int i = 0; i < 100; i++) held[i] = y[i];
  _Pragma("unroll") for (int i = 0; i < 100; i++) y[i] = held[99 - i];
}
extern "C" __global__ void indexes(float* y, int at) {
  __shared__ float tile[64];
  float local[256];
  _Pragma("unroll 1") for (int i = 0; i < at; i++) local[i] = y[i] * i;
  tile[threadIdx.x] = local[threadIdx.x];
  y[0] = tile[at];
}
"""


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """An empty cache, and a list that grows whenever NVRTC runs."""
    monkeypatch.setenv("WARPTUNE_CACHE_DIR", str(tmp_path))
    calls, real = [], nvrtc._compile
    monkeypatch.setattr(nvrtc, "_compile", lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def test_resources_come_from_the_ptxas_log_and_survive_the_cache(compiles):
    cubin = nvrtc.compile_source(GREEDY, 90)
    spills, indexes = cubin.resources["spills"], cubin.resources["indexes"]
    assert cubin.image.startswith(b"\x7fELF")
    assert spills.registers == 32 and spills.spill_bytes >= 4 * (100 - 32)
    assert (indexes.stack_bytes, indexes.spill_bytes, indexes.shared_bytes) == (1024, 0, 256)
    assert nvrtc.compile_source(GREEDY, 90) == cubin
    assert len(compiles) == 1


def test_source_options_architecture_and_version_are_each_part_of_the_key(compiles, monkeypatch):
    nvrtc.compile_source(SMALL, 90)
    nvrtc.compile_source(SMALL + "\n", 90)
    nvrtc.compile_source(SMALL, 80)
    monkeypatch.setattr(nvrtc, "COMPILE_OPTIONS", ("--std=c++17",))
    nvrtc.compile_source(SMALL, 90)
    monkeypatch.setattr(nvrtc, "compiler_version", lambda: "13.99")
    nvrtc.compile_source(SMALL, 90)
    assert len(compiles) == 5


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:999] + b"?" + data[1000:]]
)
def test_a_damaged_entry_is_rebuilt_once(compiles, damage):
    image = nvrtc.compile_source(SMALL, 90).image
    (entry,) = Cache().folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert nvrtc.compile_source(SMALL, 90).image == nvrtc.compile_source(SMALL, 90).image == image
    assert len(compiles) == 2


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch):
    monkeypatch.setenv("WARPTUNE_CACHE_DIR", os.devnull)
    assert "k" in nvrtc.compile_source(SMALL, 90).resources


def test_a_hit_loads_neither_nvrtc_nor_numpy(compiles):
    nvrtc.compile_source(SMALL, 90)
    script = (
        "import sys; from warptune_runtime import copies, nvrtc; nvrtc.compile_source(sys.argv[1], 90);"
        "print(sorted({'cuda.bindings', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, SMALL], text=True) == "[]\n"


def test_a_batch_keeps_its_order_and_outlives_a_bad_program(compiles):
    good, bad = program(SMALL, launch("k", 0)), program("oops", launch("k", 0))
    first, error, again = nvrtc.compile_batch([good, bad, good], threads=2)
    assert first == again and "k" in first.resources
    assert isinstance(error, CompileError) and "oops" in str(error)
    assert len(compiles) == 2


def test_an_architecture_that_nvrtc_lacks_is_not_blamed_on_the_program():
    with pytest.raises(DeviceError, match="cannot compile for sm_999") as caught:
        nvrtc.compile_source(SMALL, 999)
    assert not isinstance(caught.value, CompileError)


def test_the_cache_stays_under_its_limit_and_keeps_what_is_used(monkeypatch, tmp_path):
    monkeypatch.setenv("WARPTUNE_CACHE_MB", "1")
    cache = Cache(tmp_path)
    cache.put("favourite", b"x" * 10_000)
    for number in range(400):
        cache.put(str(number), b"x" * 10_000)
        os.utime(cache.path(str(number)), (number, number))
        assert cache.get("favourite")
    assert 2**19 < sum(path.stat().st_size for path in cache.folder.iterdir()) <= 2**20
    assert cache.get("399") and cache.get("0") is None


@pytest.mark.parametrize("limit", ["lots", "0", "-1", "nan", "inf"])
def test_a_bad_limit_is_named(monkeypatch, tmp_path, limit):
    monkeypatch.setenv("WARPTUNE_CACHE_MB", limit)
    with pytest.raises(DeviceError, match="WARPTUNE_CACHE_MB must be a positive number"):
        Cache(tmp_path).put("name", b"")


def test_processes_that_write_read_and_trim_at_once_never_see_half_an_entry(monkeypatch, tmp_path):
    monkeypatch.setenv("WARPTUNE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("WARPTUNE_CACHE_MB", "0.5")
    script = """
from warptune_runtime.cache import Cache
for turn in range(200):
    Cache().put(str(turn % 9), bytes([turn % 9]) * 70_000)
    assert Cache().get(str(turn % 7)) in (None, bytes([turn % 7]) * 70_000)
"""
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [child.wait() for child in children] == [0, 0, 0]
    assert all(Cache().get(path.name) for path in Cache().folder.iterdir())
