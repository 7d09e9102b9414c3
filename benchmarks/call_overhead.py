"""The host time of a warm call with two inputs and `out=`, beside a bare launch of the same kernel.

python -m benchmarks.call_overhead          # against the stand-in driver
python -m benchmarks.call_overhead --gpu    # against the real one
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import struct
import timeit
from collections.abc import Callable
from typing import Any

import warptune
from tests.runtime import standin
from tests.sdk.arrays import BASE, MIB, Interfaced, Packed, cupy_array, pretend_cuda
from warptune_compiler.program import Call
from warptune_runtime import driver, launch

SPEC = {
    "inputs": {"x": "f32[T, 256]", "w": "f32[256]"},
    "sizes": {"T": [1, 64]},
    "program": "y = x * w",
    "outputs": ["y"],
}
SHAPES = ((64, 256), (256,), (64, 256))
TARGET_US, TARGET_RATIO = 5.0, 5.0
ROUNDS, CALLS = 200, 250


def bare_launch(kernel: warptune.Kernel, addresses: list[int]) -> Callable[[], object]:
    """Pack three addresses and call the binding, with no check of anything."""
    call = Call.tuned(kernel.spec.op, (64,))
    loaded = launch.load(kernel._variants.program(kernel._variants.select(call)), driver.get_device())
    slot = launch._Slot(loaded, loaded.program.bind(call), 3, 0)
    ((config, function, table),) = slot.steps
    driver.call("cuCtxSetCurrent", driver.primary_context(0))
    pack, launch_kernel, (x, w, y) = struct.Struct("3Q").pack_into, driver.api().cuLaunchKernelEx, addresses

    def bare() -> None:
        pack(slot.cells, 0, x, w, y)
        if launch_kernel(config, function, table, 0)[0]:
            raise RuntimeError("the launch failed")

    return bare


def stand_in_arrays() -> dict[str, list[Any]]:
    """Real array objects with no GPU memory. Neither library can name its current stream here, so that is a stub."""
    import cupy
    import pytest

    standin.Recorder().set_recording(False)
    cupy.cuda.get_current_stream = lambda device, null=cupy.cuda.Stream.null: null
    makers = {"CUDA array interface": Interfaced, "DLPack": Packed, "CuPy": lambda *place: cupy_array(*place, "f4")}
    if importlib.util.find_spec("torch"):
        import torch

        pretend_cuda(pytest.MonkeyPatch())
        makers["PyTorch"] = lambda address, shape: torch.zeros(shape)
    return {name: [make(BASE + i * MIB, shape) for i, shape in enumerate(SHAPES)] for name, make in makers.items()}


def real_arrays() -> dict[str, list[Any]]:
    import cupy
    import torch

    return {
        "CuPy": [cupy.zeros(shape, "f4") for shape in SHAPES],
        "PyTorch": [torch.zeros(shape, device="cuda") for shape in SHAPES],
    }


def measure(gpu: bool) -> dict[str, float]:
    """The least microseconds a call over many short, interleaved rounds."""
    kernel, arrays = warptune.compile(SPEC), real_arrays() if gpu else stand_in_arrays()
    timers = {"bare launch": timeit.Timer(bare_launch(kernel, [array.data.ptr for array in arrays["CuPy"]]))}
    for name, (x, w, y) in arrays.items():
        kernel(x, w, out=y)
        timers[name] = timeit.Timer("kernel(x, w, out=y)", globals={"kernel": kernel, "x": x, "w": w, "y": y})
    least = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            least[name] = min(least[name], timer.timeit(CALLS) / CALLS * 1e6)
            if gpu:
                driver.synchronize(driver.get_device())
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu
    times = measure(True) if gpu else standin.run(measure, False)
    bare = times["bare launch"]
    for name, us in times.items():
        met = us <= max(TARGET_US, TARGET_RATIO * bare)
        print(f"{name:<22}{us:6.2f} us {us / bare:5.1f}x  {'' if gpu or us is bare else 'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
