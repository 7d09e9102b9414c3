"""The host time of a warm call with two inputs and `out=`, beside a bare launch of the same kernel.

python -m benchmarks.call_overhead          # against the stand-in driver
python -m benchmarks.call_overhead --gpu    # against the real one
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import statistics
import struct
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced, Packed, cupy_array, pretend_cuda
from warptune_compiler.executable import Call
from warptune_runtime import driver, launch

SPEC = {
    "inputs": {"x": "f32[T, 256]", "w": "f32[256]"},
    "sizes": {"T": [1, 64]},
    "program": "y = x * w",
    "outputs": ["y"],
}
SHAPES = ((64, 256), (256,), (64, 256))
TARGET_US, TARGET_RATIO = 5.0, 5.0
ROUNDS, CALLS = 1000, 50  # rounds short enough that some escape being preempted on a busy machine
BARE = "bare launch"
FUSED_US = 3.0  # that `warptune.fuse` may add to a direct call


@warptune.fuse
def fused(x: Any, w: Any = None, factor: float = 2.0) -> Any:
    return x * factor if w is None else x * w * factor


def fused_calls(name: str, x: Any, w: Any) -> dict[str, tuple[timeit.Timer, int]]:
    """A fused function, and a direct call of the same op with the same arguments."""
    fused(x, w)
    names = {"fused": fused, "kernel": warptune.compile(fused.specs[-1]), "x": x, "w": w}  # type: ignore[attr-defined]
    statements = {"direct, as fused": "kernel(x, w, factor=3.0)", "fused": "fused(x, w, factor=3.0)"}
    return {f"{name}, {kind}": (timeit.Timer(text, globals=names), 1) for kind, text in statements.items()}


def bare_launch(kernel: warptune.Kernel, addresses: list[int]) -> Callable[[], object]:
    """Pack three addresses and call the binding, with no check of anything."""
    call = Call.tuned(kernel.spec.op, (64,))
    loaded = launch.load(kernel._variants.program(kernel._variants.select(call)), driver.get_device())
    slot = loaded.prepare(call)._new_slot()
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


def other_calls(x: Any, w: Any, y: Any) -> dict[str, tuple[timeit.Timer, int]]:
    """Calls on PyTorch tensors that the target does not cover, and how many of them one statement makes."""
    statements = {
        "two shapes in turn": "kernel(x, w, out=y); kernel(x1, w, out=y1)",
        "no out=": "kernel(x, w)",
        "custom op": "op(x, w)",
    }
    kernel = warptune.compile(SPEC)
    names = {"kernel": kernel, "op": kernel.as_torch_op(), "x": x, "w": w, "y": y, "x1": x[:1], "y1": y[:1]}
    return {
        f"PyTorch, {name}": (timeit.Timer(text, globals=names), text.count(";") + 1)
        for name, text in statements.items()
    }


def first_at_a_size(x: Any, w: Any, y: Any) -> float:
    """The median microseconds of a call at a size that the kernel has not seen, with its code loaded."""
    kernel = warptune.compile(SPEC)
    kernel.warmup(x, w, out=y)
    calls = [partial(kernel, x[:rows], w, out=y[:rows]) for rows in range(1, len(x))]
    return statistics.median(timeit.timeit(call, number=1) for call in calls) * 1e6


def measure(gpu: bool) -> dict[str, float]:
    """The least microseconds a call over many short, interleaved rounds."""
    kernel, arrays = warptune.compile(SPEC), real_arrays() if gpu else stand_in_arrays()
    timers = {BARE: (timeit.Timer(bare_launch(kernel, [array.data.ptr for array in arrays["CuPy"]])), 1)}
    for name, (x, w, y) in arrays.items():
        timers[name] = timeit.Timer("kernel(x, w, out=y)", globals={"kernel": kernel, "x": x, "w": w, "y": y}), 1
    if "DLPack" in arrays:
        exports = "for array in arrays: array.__dlpack__(stream=1, max_version=(1, 1))"
        timers["DLPack, its exports alone"] = timeit.Timer(exports, globals={"arrays": arrays["DLPack"]}), 1
    if "PyTorch" in arrays:
        timers |= other_calls(*arrays["PyTorch"]) | fused_calls("PyTorch", *arrays["PyTorch"][:2])
    if gpu:  # with no GPU, CuPy cannot allocate the output
        timers |= fused_calls("CuPy", *arrays["CuPy"][:2])
    least = dict.fromkeys(timers, math.inf)
    for _ in range(ROUNDS):
        for name, (timer, calls) in timers.items():
            least[name] = min(least[name], timer.timeit(CALLS) / CALLS / calls * 1e6)
            if gpu:
                driver.synchronize(driver.get_device())
    return least | {"CuPy, a new size": first_at_a_size(*arrays["CuPy"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", action="store_true")
    gpu = parser.parse_args().gpu
    times = measure(True) if gpu else standin.run(measure, False)
    for name, us in times.items():
        verdict = "met" if us <= max(TARGET_US, TARGET_RATIO * times[BARE]) else "MISSED"
        has_target = not gpu and name != BARE and "," not in name
        if name.endswith(", fused"):
            added = us - times[name.replace("fused", "direct, as fused")]
            verdict, has_target = f"{added:+.2f} us: {'met' if added <= FUSED_US else 'MISSED'}", True
        print(f"{name:<30}{us:7.2f} us {us / times[BARE]:6.1f}x  {verdict * has_target}".rstrip())


if __name__ == "__main__":
    main()
