"""Whether a task fits in a device's memory."""

from __future__ import annotations

from warptune_compiler.core.errors import DeviceError
from warptune_compiler.core.targets import GIB, Target

from ..deadline import limited
from ..evaluation import Task
from ..gate.gate import memory_needed

RESERVE = GIB  # the context, workspaces and the timer's buffers; not measured


def too_big(task: Task, available: int, device: str, *, with_reference: bool) -> DeviceError:
    op, symbols = task.op, task.op.symbols(task.sizes)
    tensors, total = memory_needed(op, task.sizes)
    shapes = ", ".join(f"{t.name} {t.dtype}{[extent.evaluate(symbols) for extent in t.shape]}" for t in op.tensors)
    sizes = ", ".join(f"{name}={value}" for name, value in op.named(task.sizes).items())
    reference = (
        f", or {(total + tensors) / GIB:,.1f} GiB with the reference and the timer's copy" if with_reference else ""
    )
    return DeviceError(
        f"the job is too big for the device's memory{f' at {sizes}' if sizes else ''}: its tensors ({shapes}) take "
        f"{tensors / GIB:,.1f} GiB{reference}, and {device} is {available / GIB:,.1f} GiB. Tune at smaller sizes."
    )


def check_fits(task: Task, target: Target, *, with_reference: bool) -> None:
    tensors, total = limited("planning the op", lambda: memory_needed(task.op, task.sizes))
    copy = tensors  # the copy limit is timed on memory of its own
    if (total + copy + RESERVE if with_reference else tensors) > target.memory_bytes:
        raise too_big(task, target.memory_bytes, f"the memory of {target.name}", with_reference=with_reference)
