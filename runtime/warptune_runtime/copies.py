"""Copies between strided views on a GPU, for outputs that go through a temporary. One kernel serves every layout."""

from __future__ import annotations

import math
from functools import cache

from warptune_compiler.core.index import ceil_div, minimum
from warptune_compiler.executable import Call, Launch, Placement, Program

from .driver import Device
from .handwritten import KERNELS, handwritten, integer, symbol, tensor
from .launch import Loaded, Prepared, load
from .views import StridedView

_RANK = 8


@cache
def load_copy(device: Device) -> Loaded:
    return load(copy_program(device.target.arch), device)


def prepare_copy(device: Device, source: StridedView, target: StridedView) -> Prepared:
    """Launch it with `(source address, target address)`, at the same phases (modulo 16) as these."""
    return load_copy(device).prepare(copy_call(source, target))


def copy_program(arch: int) -> Program:
    parameters = [tensor(0), tensor(1), integer("size0"), integer("size1")]
    for axis in range(_RANK):
        parameters += [integer(f"size{2 + axis}"), integer(f"stride0_{axis}"), integer(f"stride1_{axis}")]
    launch = Launch("strided_copy", minimum(ceil_div(symbol("size0"), 256), 2**20), 256, 1, 0, tuple(parameters))
    return handwritten((KERNELS / "strided_copy.cu").read_text(), arch, [launch])


def copy_call(source: StridedView, target: StridedView) -> Call:
    """The kernel's numbers: the fewest axes, in the target's order, and the widest unit that both views allow."""
    size = target.itemsize
    steps = zip(target.shape, source.strides, target.strides, strict=True)
    axes = [(size, 1, 1)]
    for extent, source_step, target_step in sorted(steps, key=lambda step: abs(step[2])):
        inner, source_stride, target_stride = axes[-1]
        if (source_step * size, target_step * size) == (inner * source_stride, inner * target_stride):
            axes[-1] = (inner * extent, source_stride, target_stride)
        elif extent != 1:
            axes.append((extent, source_step * size, target_step * size))
    (run, _, _), *axes = axes
    width = math.gcd(16, run, source.address, target.address, *(stride for axis in axes for stride in axis[1:]))
    if run != width:
        axes.insert(0, (run // width, width, width))
    extents, source_strides, target_strides = zip(*[*axes, *[(1, 0, 0)] * _RANK][:_RANK], strict=True)
    placements = Placement(source.address, source_strides), Placement(target.address, target_strides)
    return Call((math.prod(target.shape) * size // width, width, *extents), placements)
