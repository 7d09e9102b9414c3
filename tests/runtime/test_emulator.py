import dataclasses
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.runtime.kernels import aligned, constant, launch, op_like, planted, program, run, source
from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.executable import Call
from warptune_runtime.emulator import build, probe
from warptune_runtime.errors import CompileError, EmulationError, MachineError

X = np.arange(128, dtype=np.int32) * 3 + 1
BLOCKS = X.reshape(2, 64)
RIGHT = {
    "copy": X,
    "reverse": BLOCKS[:, ::-1].ravel(),
    "warp_sums": np.repeat(X.reshape(4, 32).sum(1) + np.array([3, 35, 3, 35]), 32),
    "swap_blocks": BLOCKS[::-1].ravel(),
    "stage": X,
    "scatter": X[::-1],
    "tally": np.full(128, 192),
    "reverse_in_place": BLOCKS[:, ::-1].ravel(),
}


def run_planted(name, bug, **options):
    x = aligned(X)
    return run(planted(name, bug), [x], [x if name == "reverse_in_place" else aligned(X * 0)], **options)


@pytest.mark.parametrize("name", RIGHT)
def test_right_kernels_give_right_answers_and_no_finding(name):
    np.testing.assert_array_equal(run_planted(name, 0), RIGHT[name])


BUGS = [
    ("copy", 1, "out of bounds", r"block 1, thread 63, x0 .* offset 128"),
    ("copy", 2, "out of bounds", r"block 0, thread 0, x0 .* offset -1"),
    ("copy", 3, "out of bounds", r"y0 .* offset 128: stores"),
    ("copy", 4, "misaligned", "loads 16 bytes"),
    ("copy", 5, "unwritten output", "y0 .* offset 77"),
    ("copy", 6, "two writers", "block 1"),
    ("copy", 7, "write to input", "x0"),
    ("copy", 8, "uninitialised", "y0"),
    ("copy", 10, "out of bounds", r"local array(.|\n)*w\[bug - 6\]"),
    ("copy", 11, "crash", "accessors"),
    ("copy", 12, "overflow", "divides by zero"),
    ("reverse", 1, "out of bounds", "260 bytes does not fit"),
    ("reverse", 2, "uninitialised", "shared memory at byte 20"),
    ("reverse", 3, "race", "writes what thread 0 of block 0 wrote"),
    ("reverse", 4, "divergent barrier", "thread 32 of block 0, which has exited"),
    ("reverse", 5, "divergent barrier", r"at another barrier\n.*T < 32\) sync_block"),
    ("reverse", 6, "race", "no barrier between"),
    ("reverse", 7, "race", "no barrier between"),
    ("reverse", 8, "out of bounds", "at byte 256 of an array of 256"),
    ("reverse", 9, "misaligned", "shared memory at byte 4"),
    ("warp_sums", 1, "absent lane", "lane 8"),
    ("warp_sums", 2, "absent lane", "lane 16"),
    ("swap_blocks", 1, "remote store", "not known to have started"),
    ("swap_blocks", 2, "race", "of block"),
    ("swap_blocks", 3, "remote store", "exit"),
    ("swap_blocks", 4, "remote store", "exit"),
    ("swap_blocks", 5, "remote store", "rank 2 of a cluster of 2"),
    ("swap_blocks", 6, "race", "reads what thread .* wrote"),
    ("swap_blocks", 7, "divergent barrier", "has not arrived"),
    ("swap_blocks", 8, "divergent barrier|remote store", "exit"),
    ("stage", 1, "race", "copy_wait"),
    ("stage", 2, "race", "copy_wait|no barrier"),
    ("stage", 3, "race", "copy_wait"),
    ("scatter", 1, "uninitialised", "collect, .* workspace 0 at byte 472"),
    ("scatter", 2, "race", "another block wrote"),
    ("scatter", 3, "out of bounds", "workspace 0 at byte 512 of 512"),
    ("scatter", 4, "race", "before await_previous_launch"),
    ("tally", 1, "uninitialised", "adds to what no thread has stored"),
    ("tally", 2, "uninitialised", "adds to what nothing has written"),
    ("tally", 3, "race|uninitialised", "with no barrier between|adds to what"),
    ("tally", 4, "race", "another block"),
    ("tally", 5, "race", "with no barrier between"),
    ("reverse_in_place", 1, "read-only load", "loaded as READ_ONLY"),
    ("reverse_in_place", 2, "race", "another block read"),
    ("reverse_in_place", 3, "race", "reads what thread"),
    ("reverse_in_place", 4, "read-only load", "this launch wrote"),
]


@pytest.mark.parametrize(("name", "bug", "kind", "detail"), BUGS, ids=[f"{n}-{b}-{k}" for n, b, k, _ in BUGS])
def test_a_planted_bug_is_found_and_placed(name, bug, kind, detail):
    with pytest.raises(EmulationError, match=detail) as caught:
        run_planted(name, bug)
    assert re.fullmatch(kind, caught.value.kind)


def test_a_shuffle_in_a_partial_warp_is_found():
    with pytest.raises(EmulationError, match="warp of only 16"):
        run(planted("warp_sums", 0, block=48), [X], [X * 0])


def test_a_finding_leaves_the_outputs_as_they_were():
    y = X * 0
    with pytest.raises(EmulationError):
        run(planted("copy", 5), [X], [y])
    assert not y.any()


def test_a_kernel_that_hangs_times_out():
    with pytest.raises(EmulationError) as caught:
        run_planted("copy", 13, timeout=0.1)
    assert caught.value.kind == "timeout"


def test_an_overlap_that_the_program_does_not_allow_acts_as_through_a_temporary():
    memory = np.arange(129, dtype=np.int32)
    run(planted("copy", 0), [memory[:-1]], [memory[1:]])
    np.testing.assert_array_equal(memory[1:], np.arange(128))
    x = X.copy()
    run(dataclasses.replace(planted("reverse_in_place", 3), in_place=frozenset()), [x], [x])
    np.testing.assert_array_equal(x, RIGHT["reverse_in_place"])


def strided(x, y, extra=0):
    strides = [f"stride{tensor}_{axis}" for tensor in range(2) for axis in range(3)]
    parameters = [0, 1, *map(constant, x.shape), *strides, constant(extra, "i64")]
    return run(program(source("planted.cu"), launch("strided", *parameters, grid=x.size // 64 + 1)), [x], [y])


def random_view(rng, shape, overlapping):
    """A view into counting numbers, so that each value is its own offset."""
    memory = np.arange(-4000, 4000, dtype=np.int32)
    strides, reach = [0, 0, 0], 1
    for axis in rng.permutation(3):
        step = rng.integers(0, 9) if overlapping else reach + rng.choice([0, 0, 1, 5])
        strides[axis], reach = step * rng.choice([-1, 1]), step * max(shape[axis], 1)
    return np.lib.stride_tricks.as_strided(memory[4000:], shape, [4 * int(stride) for stride in strides])


@pytest.mark.parametrize("seed", range(4))
def test_any_strides_work_and_exactly_the_views_elements_may_be_read(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        shape = tuple(rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 5], 3).tolist())
        x, y = random_view(rng, shape, rng.random() < 0.5), random_view(rng, shape, False)
        np.testing.assert_array_equal(strided(x, y), x)
        extra = int(rng.integers(x.min(initial=0) - 2, x.max(initial=0) + 3)) or 1
        if extra in x:
            strided(x, y, extra)
        else:
            with pytest.raises(EmulationError, match=rf"out of bounds.* offset {extra}:"):
                strided(x, y, extra)


def test_a_huge_sparse_view_costs_only_its_elements():
    x = np.zeros((3, 1, 2**28 + 8), np.int32)[:, :, :4]
    x[...] = np.arange(12).reshape(3, 1, 4)
    np.testing.assert_array_equal(strided(x, np.zeros((3, 1, 4), np.int32)).ravel(), np.arange(12))


def test_sampling_runs_the_first_and_last_block_only():
    x = np.arange(1, 321, dtype=np.int32)
    y = run(planted("copy", 0, grid=5), [x], [-x], samples=2)
    np.testing.assert_array_equal(y, np.where((x <= 64) | (x > 256), x, -x))


def test_a_probe_checks_the_ends_of_a_tensor_that_is_never_allocated():
    def check(elements, grid):
        array = np.broadcast_to(np.int32(0), elements)
        op = op_like([array], [array])
        probe(planted("copy", 0, grid), op, Call.tuned(op, ()))

    check(2**31, 2**25)
    with pytest.raises(EmulationError, match=f"block {2**25 - 1}, thread 63"):
        check(2**31 - 1, 2**25)


def test_an_index_that_overflows_32_bits_is_found_with_its_line():
    kernel = 'extern "C" __global__ void k(const i32* x, i32* y) {\n  i64 row = (int)blockIdx.x * 4096;\n}'
    op = op_like([X], [X])
    probe(program(kernel, launch("k", 0, 1, grid=2**19)), op, Call.tuned(op, ()))
    with pytest.raises(EmulationError, match=r"multiplication overflows\n.*\* 4096"):
        probe(program(kernel, launch("k", 0, 1, grid=2**19 + 1)), op, Call.tuned(op, ()))


def test_parameters_must_be_the_kernels_own():
    with pytest.raises(CompileError, match="parameters are not the kernel's"):
        run(program(source("planted.cu"), launch("copy", 0, 1, 1, constant(0, "i64"))), [X], [X * 0])
    with pytest.raises(EmulationError, match="does not fit"):
        run_planted("copy", 2**31)


def test_an_array_that_is_not_aligned_to_its_elements_is_refused():
    with pytest.raises(ArgumentError, match="multiples of 4 bytes"):
        run(planted("copy", 0), [aligned(X, phase=2)], [X * 0])


def test_threads_emulate_side_by_side():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda name: run_planted(name, 0), RIGHT))
    np.testing.assert_array_equal(results, list(RIGHT.values()))


def test_the_portable_fibers_give_the_same_answers(monkeypatch):
    monkeypatch.setattr(build, "HOST_FLAGS", (*build.HOST_FLAGS, "-DWT_PORTABLE_FIBERS"))
    for name, expected in RIGHT.items():
        np.testing.assert_array_equal(run_planted(name, 0), expected)


def test_a_damaged_build_is_made_again():
    run_planted("copy", 0)
    library = build.build_program(planted("copy", 0), optimise=False, trace=False)
    library.write_bytes(library.read_bytes()[:1000])
    np.testing.assert_array_equal(run_planted("copy", 0), X)


def test_it_works_where_the_cache_cannot_be_written_and_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("WARPTUNE_CACHE_DIR", os.devnull + "/cache")
    np.testing.assert_array_equal(run_planted("copy", 0), X)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ("kill -9 $$", MachineError),
        ("echo 'g++: fatal error: Killed signal terminated program cc1plus' >&2", MachineError),
        ("echo '<stdin>:9:1: fatal error: error writing to /tmp/c.s: No space left on device' >&2", MachineError),
        ("echo 'virtual memory exhausted: Cannot allocate memory' >&2", MachineError),
        ("echo 'kernel.cu:3:5: error: x was not declared in this scope' >&2", CompileError),
    ],
)
def test_only_a_complaint_about_the_source_is_a_compile_error(tmp_path, script, kind):
    (tmp_path / "compiler").write_text(f"{script}; exit 1")
    with pytest.raises(kind):
        build._compile(["sh", str(tmp_path / "compiler")], "", ())


@pytest.mark.parametrize("setting", [("PATH", "/nowhere"), ("CXX", "no-such-compiler"), ("CXX", "false")])
def test_a_missing_or_broken_compiler_is_named_with_what_to_install(monkeypatch, setting):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(*setting)
    with pytest.raises(MachineError, match=r"apt install g\+\+"):
        run_planted("copy", 0)
