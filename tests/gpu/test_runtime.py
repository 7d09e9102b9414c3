"""Primitives against their twins, launching, copies and the timer."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.gpu.bare import mirrored, run_on_gpu
from tests.runtime import twins
from tests.runtime.kernels import aligned, call_with, constant, launch, program, run, two_kernel_plan
from tests.runtime.test_views import copy_cases
from warptune_compiler.core.targets import TARGETS
from warptune_compiler.executable import Call
from warptune_runtime import driver
from warptune_runtime.copies import prepare_copy
from warptune_runtime.launch import load
from warptune_runtime.timing import Timer

SPIN = """extern "C" __global__ void spin(i64 cycles) { for (i64 start = clock64(); clock64() - start < cycles;) {} }"""


@pytest.fixture
def clusters(device):
    if device.target.max_cluster == 1:
        pytest.skip("this GPU has no clusters")
    return device.target.max_cluster


def both_ways(device, case):
    program, inputs, output = case
    twin = run(program, inputs, [aligned(output, output.dtype)])
    return run_on_gpu(device, program, inputs, [output]), twin


@pytest.fixture(scope="module")
def arithmetic(device):
    case = twins.arithmetic(device.target.arch)
    rows = zip(*both_ways(device, case), strict=True)
    return case[1], dict(zip(twins.EXACT + twins.APPROXIMATE, rows, strict=True))


@pytest.mark.parametrize("name", twins.EXACT + twins.APPROXIMATE)
@np.errstate(all="ignore")
def test_an_arithmetic_primitive_agrees_with_its_twin(device, arithmetic, name):
    if device.target.arch < {"pack_fp8_native": 89, "pack_e5m2_native": 89, "pack_fp4_native": 100}.get(name, 0):
        pytest.skip("this GPU has no such conversion")
    (a, b), (real, twin) = arithmetic[0], arithmetic[1][name]
    wrong = real != twin
    if not name.startswith("pack"):
        x, y = real.view(np.float32), twin.view(np.float32)
        wrong &= ~(np.isnan(x) & np.isnan(y))
        if name in twins.APPROXIMATE:
            # The PTX manual's bounds, doubled; subnormal results may differ by two steps.
            rtol = 2**-10 if name == "tanh_approx" else 2**-21
            wrong &= ~np.isclose(x, y, rtol=rtol, atol=2**-21 if name == "log2_approx" else 2**-148)
    examples = [(a[i], b[i], *(hex(row.view("u4")[i]) for row in (real, twin))) for i in np.flatnonzero(wrong)[:8]]
    assert not examples, f"{wrong.sum()} differ; a, b, GPU, twin: {examples}"


def test_loads_stores_copies_and_shuffles_agree_with_their_twins(device):
    np.testing.assert_array_equal(*both_ways(device, twins.movement(device.target.arch)))


def test_atomic_additions_agree_with_their_twins(device):
    np.testing.assert_array_equal(*both_ways(device, twins.additions(device.target.arch)))


@pytest.mark.parametrize("size", [2, 8, 16])
def test_cluster_primitives_agree_with_their_twins(device, clusters, size):
    np.testing.assert_array_equal(*both_ways(device, twins.ring(min(size, clusters), device.target.arch)))


def test_the_profile_of_a_known_model_agrees_with_the_device(device):
    target = device.target
    if target.name not in TARGETS:
        pytest.skip(f"there is no built-in profile for {target.name}")
    profile = TARGETS[target.name]
    rough = {name: getattr(target, name) for name in ("memory_bytes", "bandwidth_gbps", "clock_mhz")}
    assert target == dataclasses.replace(profile, **rough)
    assert rough == pytest.approx({name: getattr(profile, name) for name in rough}, rel=0.15)
    if target.max_cluster > 1:
        assert driver.largest_cluster(device.ordinal, target.arch) == target.max_cluster


def test_a_plan_runs_from_a_new_thread_on_any_stream_and_in_a_graph(device, clusters):
    import cupy

    host = np.arange(100_001, dtype=np.float32)
    prepared = load(two_kernel_plan(clusters, device.target.arch), device).prepare(call_with(host.size), scalars=2)
    x, y, workspace = cupy.asarray(host), cupy.asarray(host), cupy.cuda.alloc(prepared.workspace_bytes)
    side = cupy.cuda.Stream(non_blocking=True)
    driver.synchronize(device)

    def call(shift, stream):
        prepared.launch((x.data.ptr, y.data.ptr, shift, 2.0), stream, workspace.ptr)

    def check(shift):
        driver.synchronize(device)
        np.testing.assert_array_equal(y.get(), host[::-1] * 2 + shift + 7)

    for shift, stream in enumerate([0, side.ptr]):
        with ThreadPoolExecutor(1) as new_thread:
            new_thread.submit(call, shift, stream).result()
        check(shift)
    side.begin_capture()
    capturing = driver.is_capturing(device, side.ptr)
    call(4, side.ptr)
    call(5, side.ptr)
    graph = side.end_capture()
    assert capturing and not driver.is_capturing(device, side.ptr) and not driver.is_capturing(device, 0)
    check(1)
    graph.launch(side)
    check(5)
    assert [driver.device_of(x.data.ptr), driver.device_of(host.ctypes.data)] == [device.ordinal, None]


def test_stream_ordered_memory_and_waiting(device):
    import cupy

    slow, fast = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    driver.release(device, driver.allocate(device, 1000, fast.ptr), fast.ptr)
    spin(device, 50_000).launch((), slow.ptr)
    driver.wait_for_stream(device, waiter=fast.ptr, producer=slow.ptr)
    driver.synchronize(device, fast.ptr)
    assert slow.done
    assert 0 < driver.free_memory(device) <= device.target.memory_bytes


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.int64])
def test_the_strided_copy(device, dtype):
    for cut in copy_cases():
        memory, expected = aligned(np.zeros(4096), dtype), np.zeros(4096, dtype)
        target = cut(memory)
        source = aligned(np.arange(target.size).reshape(target.shape) % 250 + 1, dtype)
        cut(expected)[...] = source
        with mirrored(device, [source], [target]) as (a, b):
            prepare_copy(device, a, b).launch((a.address, b.address), 0)
        np.testing.assert_array_equal(memory, expected)


def spin(device, microseconds):
    cycles = constant(microseconds * device.target.clock_mhz, "i64")
    return load(program(SPIN, launch("spin", cycles, block=1), arch=device.target.arch), device).prepare(Call((), ()))


def test_the_timer_measures_known_durations_without_its_flush(device):
    """Other tests share the GPU and can only add time, so the least sample counts."""
    timer, used = Timer(device), []

    def record(microseconds):
        kernel = spin(device, microseconds)
        return timer.record(lambda copy: (used.append(copy), kernel.launch((), timer.stream.ptr)), 1000, copies=3)

    recordings = [record(5), record(40)]
    assert recordings[0].flush and used == [0, 0, 1, 2] * 2
    short, long = timer.compare(recordings, rounds=40)
    assert len(short.samples_us) == 40
    assert 4.5 < min(short.samples_us) < 15 and 30 < min(long.samples_us) - min(short.samples_us) < 60
    assert timer.screen(recordings[1]) > 36


@pytest.mark.parametrize("nbytes", [4096, 16 << 20, 512 << 20])
def test_the_copy_limit_is_no_faster_than_memory(device, nbytes):
    timing = Timer(device).copy_limit(nbytes)
    print(timing)
    assert min(timing.samples_us) > nbytes / device.target.bandwidth_gbps / 1000
