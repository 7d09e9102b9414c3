"""The checking CPU emulator: a program's CUDA source, built as C++ and run in a child process, a fiber a thread."""

from __future__ import annotations

import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op, Sizes

from ..views import call_of, needs_temporary, same_view, view_of
from .build import host_compiler
from .request import PackedTensor, Patching, Request

__all__ = ["emulate", "host_compiler", "probe"]


def emulate(
    program: Program,
    op: Op,
    sizes: Sizes,
    inputs: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    scalars: Sequence[float] = (),
    *,
    call: Call | None = None,
    samples: int | None = None,
    timeout: float | None = None,
    repeats: bool = False,
) -> None:
    """Fill `outputs` and change the updated inputs, or raise `EmulationError` and leave them as they were.

    The program's guard must hold for the arrays' layouts, or for `call` if that is given. An output that is the very
    view of an input shares its memory if `program.in_place` allows it; any other overlap acts as through a temporary.
    With `samples`, only so many clusters of each launch run, the first and last among them.
    A write whose index repeats is an error, unless `repeats` allows it.
    """
    arrays = [*inputs, *outputs]
    views = [view_of(array) for array in arrays]
    request = Request(program, op, call or call_of(sizes, views), scalars, samples)
    for tensor, declared, array in zip(request.tensors, op.tensors, arrays, strict=False):
        if (array.shape, array.itemsize) != (tensor.view.shape, tensor.view.itemsize):
            expected = f"{declared.dtype}{list(tensor.view.shape)}"
            raise ArgumentError(f"{tensor.name} must be {expected}, not {array.dtype}{list(array.shape)}")
    if repeats:
        request.patch(Patching.ALLOWED)
    first = len(inputs)
    temporary = needs_temporary(op, program.in_place, views[:first], views[first:])
    for output, source in sorted(program.in_place):
        if not temporary[output] and same_view(views[first + output], views[source]):
            target = request.tensors[first + output]
            if target.owner < first:
                request.tensors[source].owner = target.owner  # one array, passed as two inputs
            else:
                target.owner = source

    length = request.lay_out()
    with open(os.memfd_create("tensors"), "r+b") as file:
        file.truncate(length)
        data = mmap.mmap(file.fileno(), length)  # unmapped with its last view
        pairs = [_both_sides(tensor, array, data) for tensor, array in zip(request.tensors, arrays, strict=False)]
        for packed, strided in pairs[:first] if samples is None else reversed(pairs):
            packed[...] = strided
        request.run(file.fileno(), length, timeout)
    for packed, strided in (pairs[position] for position in op.written):
        strided[...] = packed


def probe(program: Program, op: Op, call: Call, *, samples: int = 2, timeout: float | None = None) -> None:
    """Check sampled clusters of each launch, the first and last among them, with no data: any size is cheap."""
    Request(program, op, call, (), samples).run(None, 0, timeout)


def _both_sides(tensor: PackedTensor, array: np.ndarray, data: mmap.mmap) -> tuple[np.ndarray, np.ndarray]:
    """The tensor's place in the data file, and the view of `array` that has the same elements in the same order."""
    bits = array.view(np.ndarray).view(f"u{array.itemsize}")
    if array.size:
        axes = tensor.axes
        directions = [slice(None, None, -1 if stride < 0 else 1) for stride in tensor.view.strides]
        index: list[Any] = [directions[axis] if axis in axes else 0 for axis in range(array.ndim)]
        bits = bits[(*index, ...)].transpose([sorted(axes).index(axis) for axis in axes])
    return np.ndarray(bits.shape, bits.dtype, data, tensor.start), bits
