"""What the pass knows of a tensor, and the kinds of step."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import torch
from torch.fx import Node

from warptune_compiler.core.dtypes import DType

Size = Any
"""An integer, or a SymPy expression of the graph's symbolic sizes."""

NOMINAL_ROWS = 1024  # what a tensor's symbolic sizes count as at least, since the first batch may be a tiny one

# PyTorch has few kernels for its other types, and its casts to fp8 do not saturate.
_DTYPES = {
    getattr(torch, dtype.numpy_name): dtype
    for dtype in map(DType, ("bool", "u8", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"))
}


class Inexpressible(Exception):
    """The reason, and the position of the step at fault if a sketch has one."""

    def __init__(self, why: str, position: int | None = None) -> None:
        super().__init__(why)
        self.position = position


class TensorForm(NamedTuple):
    dtype: DType
    shape: tuple[Size, ...]
    hints: tuple[int, ...]  # the shape in the call that was traced
    strides: tuple[int, ...]  # likewise
    elements: int  # nominal

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize

    @property
    def memory_order(self) -> list[int]:
        """The dimensions, outermost first. Those of length 1 or stride 0 keep their places."""
        moving = [dim for dim, size in enumerate(self.shape) if size != 1 and self.strides[dim]]
        ordered = iter(sorted(moving, key=lambda dim: -self.strides[dim]))
        return [next(ordered) if dim in moving else dim for dim in range(len(self.shape))]

    @property
    def is_dense(self) -> bool:
        span = 1
        for dim in reversed(self.memory_order):
            if self.hints[dim] != 1 and self.strides[dim] != span:
                return False
            span *= self.hints[dim]
        return True


class RuntimeNumber(NamedTuple):
    """An operand that becomes a host scalar: a symbolic number, or a CPU tensor with no dimensions."""

    node: Node
    is_tensor: bool
    is_float: bool


class Step(NamedTuple):
    """One operation. Its operands are nodes and numbers in a graph, and positions in a sketch.

    map      `function` of the operands, which broadcast; `options` has the type that they are compared in, if any
    move     a permute or an expand: dimension k of the operand becomes `dims[k]`
    reshape  the same elements in the same order
    reduce   `function` over `dims`
    along    `function` on the one dimension in `dims`, leaving the others as they are
    take     the first operand indexed by the second, along the one dimension in `dims`
    iota     counts from its operand, by the step in `options`

    The other kinds are a sketch's leaves.
    """

    kind: Literal["map", "move", "reshape", "reduce", "along", "take", "iota", "input", "constant", "scalar"]
    operands: tuple[Any, ...] = ()
    function: str = ""
    dims: tuple[int, ...] = ()
    options: tuple[Any, ...] = ()

    @property
    def is_view(self) -> bool:
        return self.kind in ("move", "reshape") or self.function in ("slice", "select")

    @property
    def reads_rows(self) -> bool:
        """Whether it is too costly to compute again for each user."""
        return self.kind == "reduce" or self.function in ("cumsum", "cumprod", "top_values", "top_indices")


def dtype_of(dtype: Any) -> DType:
    if dtype not in _DTYPES:
        raise Inexpressible(f"the backend does not take {dtype}")
    return _DTYPES[dtype]


def size_of(value: Any) -> Size:
    if type(value) is int:
        return value
    expression = value.node.expr
    return int(expression) if expression.is_Integer else expression


def hint_of(value: Any) -> int:
    if (hint := value if type(value) is int else value.node.hint) is None:
        raise Inexpressible("a size depends on the data")
    return hint


def form_of(value: Any) -> TensorForm:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested or value.is_neg():
        raise Inexpressible("it has an operand or a result that is no plain tensor")
    sizes = value.shape
    shape, hints = tuple(map(size_of, sizes)), tuple(map(hint_of, sizes))
    if 0 in hints:
        raise Inexpressible("a tensor is empty")
    elements = math.prod(hints)
    if symbolic := [hint for size, hint in zip(shape, hints, strict=True) if type(size) is not int]:
        elements = elements // math.prod(symbolic) * max(math.prod(symbolic), NOMINAL_ROWS)
    return TensorForm(dtype_of(value.dtype), shape, hints, tuple(map(hint_of, value.stride())), elements)
