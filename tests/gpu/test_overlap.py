"""Overlapped calls keep stream order, even behind a kernel that releases them long before it writes."""

import numpy as np
import pytest

from tests.gpu.overlap_cases import CASES, COUNT, SHAPE, fresh_values, hasty_reader, late_writer, overlapped
from tests.runtime.kernels import call_with
from warptune_compiler.executable import Call
from warptune_runtime import driver
from warptune_runtime.launch import load

ROUNDS = 5


@pytest.fixture(autouse=True)
def can_overlap(device):
    if not device.target.overlaps_launches:
        pytest.skip("this GPU cannot overlap launches")


def results(device, mode, call, calls):
    """For each round: new values, and the last buffer after `late_writer` and a chain of `call(x, y, stream)`."""
    import cupy

    source, staged, *buffers = (cupy.zeros(SHAPE, cupy.float32) for _ in range(calls + 3))
    writer = load(late_writer(device.target), device).prepare(call_with(COUNT))
    stream, side = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    events = [cupy.cuda.Event(disable_timing=True) for _ in range(2)]

    def enqueue():
        if mode == "captured behind a memcpy and an event":
            side.wait_event(stream.record(events[0]))
            writer.launch((source.data.ptr, staged.data.ptr), side.ptr)
            buffers[0].data.copy_from_device_async(staged.data, staged.nbytes, side)
            stream.wait_event(side.record(events[1]))
        else:
            writer.launch((source.data.ptr, buffers[0].data.ptr), stream.ptr)
        for number in range(calls):
            call(buffers[number].data.ptr, buffers[number + 1].data.ptr, stream.ptr)

    driver.synchronize(device)
    enqueue()  # loading a kernel on first use may synchronise, which would hide a race
    driver.synchronize(device)
    if mode != "eager":
        stream.begin_capture()
        enqueue()
        graph = stream.end_capture()
    for seed in range(ROUNDS):
        source.set(values := fresh_values(seed))
        driver.synchronize(device)
        if mode == "eager":
            enqueue()
        else:
            graph.launch(stream)
        driver.synchronize(device)
        yield values, buffers[-1].get()


@pytest.mark.parametrize("mode", ["eager", "captured", "captured behind a memcpy and an event"])
@pytest.mark.parametrize("name", CASES)
def test_three_chained_calls_see_what_was_written_late(device, name, mode):
    import cupy

    case, reference = overlapped(name, device.target), CASES[name][2]
    prepared = load(case.program, device).prepare(Call.tuned(case.op, case.sizes))
    workspace = cupy.cuda.alloc(max(prepared.workspace_bytes, 1))  # shared, as a caching allocator would have it

    def call(x, y, stream):
        prepared.launch(case.addresses(x, y), stream, workspace.ptr)

    for values, result in results(device, mode, call, calls=3):
        np.testing.assert_array_equal(result, reference(reference(reference(values))))


@pytest.mark.parametrize("mode", ["eager", "captured"])
def test_a_kernel_that_does_not_wait_is_caught(device, mode):
    reader = load(hasty_reader(device.target), device).prepare(call_with(COUNT))
    rounds = list(results(device, mode, lambda x, y, stream: reader.launch((x, y), stream), calls=1))
    assert any(not np.array_equal(values, result) for values, result in rounds)
