"""Hand-written kernels for the runtime's tests, with just enough of an op around them."""

import dataclasses
from pathlib import Path

import numpy as np

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.index import ZERO, as_index, ceil_div, const
from warptune_compiler.executable import Call, Launch, Parameter, Placement
from warptune_compiler.graph.op import HostScalar, Op, Tensor, contiguous_strides
from warptune_runtime.emulator import emulate
from warptune_runtime.handwritten import handwritten, integer, symbol, tensor

WORKSPACE = Parameter("workspace", "pointer", 0)
PLANTED = ["copy", "reverse", "warp_sums", "swap_blocks", "stage", "scatter", "collect", "tally", "reverse_in_place"]
DTYPES = {dtype.numpy_name: dtype for dtype in DType}


def source(name):
    return Path(__file__).with_name(name).read_text()


def op_like(inputs, outputs, scalars=()):
    """An op with these arrays' shapes and types, named x0, x1, ... and y0, y1, ..."""

    def declare(prefix, arrays):
        shapes = [tuple(map(const, array.shape)) for array in arrays]
        return tuple(
            Tensor(f"{prefix}{number}", DTYPES[array.dtype.name], shape, contiguous_strides(shape), ZERO)
            for number, (array, shape) in enumerate(zip(arrays, shapes, strict=True))
        )

    named = tuple(HostScalar(f"s{number}", value) for number, value in enumerate(scalars))
    return Op("test", "test", declare("x", inputs), declare("y", outputs), (), (), named, (), False)


def launch(name, *parameters, grid=1, block=64, cluster=1, shared=0, overlaps=False):
    """A parameter is a tensor's position, the name of a call's symbol, or a Parameter."""
    made = [tensor(p) if isinstance(p, int) else integer(p) if isinstance(p, str) else p for p in parameters]
    return Launch(name, as_index(grid), block, cluster, shared, tuple(made), overlaps)


def constant(value, ctype="i32"):
    return Parameter("integer", ctype, value=const(value))


def program(kernels, *launches, workspace=0, in_place=(), arch=90):
    made = handwritten(kernels, arch, launches, [const(workspace)] if workspace else [])
    return dataclasses.replace(made, in_place=frozenset(in_place))


def run(program, inputs, outputs, **options):
    emulate(program, op_like(inputs, outputs), (), inputs, outputs, **options)
    return outputs[0]


def aligned(values, dtype=np.int32, phase=0):
    """A copy that starts `phase` bytes past a multiple of 256."""
    values = np.asarray(values, dtype)
    memory = np.zeros(values.nbytes + 512, np.uint8)
    start = -memory.ctypes.data % 256 + phase
    array = memory[start : start + values.nbytes].view(dtype).reshape(values.shape)
    array[...] = values
    return array


def two_kernel_plan(cluster=16, arch=90):
    """launching.cu, for `size0` elements. Its scalars are shift and scale."""
    size, second_workspace = symbol("size0"), Parameter("workspace", "pointer", 1)
    shift, scale = Parameter("scalar", "f32", 0), Parameter("scalar", "f64", 1)
    first = launch(
        *("first", 0, WORKSPACE, second_workspace, Parameter("integer", "i32", value=size), scale),
        grid=ceil_div(size, 64 * cluster) * cluster,
        cluster=cluster,
        shared=65536 + 256,
    )
    second = launch(
        "second", shift, second_workspace, constant(7, "u32"), 1, "size0", grid=ceil_div(size, 64), overlaps=True
    )
    return handwritten(source("launching.cu"), arch, [first, second], [const(10), size * 4])


def call_with(size):
    return Call((size,), (Placement(0, (1,)),) * 2)


def planted(name, bug, grid=2, block=64, arch=90):
    """Every program lists every kernel, most with an empty grid, so that one build serves all tests."""
    active = {name, "collect"} if name == "scatter" else {name}
    launches = [
        launch(
            *(kernel, 0, 1, WORKSPACE, constant(bug)),
            grid=grid * (kernel in active),
            block=block,
            cluster=2 if kernel == "swap_blocks" and arch >= 90 else 1,
            shared=512,
            overlaps=kernel == "collect",
        )
        for kernel in PLANTED
    ]
    return program(source("planted.cu"), *launches, workspace=512, in_place=[(0, 0)], arch=arch)
