"""Composite reductions and normalisations. As in composites.py, a formula here is part of the keys."""

from __future__ import annotations

import math
from typing import Any

from ..core.dtypes import BOOL
from . import reductions
from .build import TermBuilder
from .elementwise import cast
from .faults import Fault
from .formulas import Formula, call, composite, where
from .reductions import AxisChoice
from .terms import Extent, Operand, Term


def count_nonzero(build: TermBuilder, x: Operand, axis: AxisChoice = None, keepdims: bool = False) -> Term:
    return reductions.reduce(build, "sum", cast(build, x, BOOL), axis, keepdims)


@composite(integers=True)
def nansum(x: Formula, axis: AxisChoice = None, keepdims: bool = False) -> Formula:
    return (where(call("isnan", x), 0, x) if x.declared.is_float else x).reduce("sum", axis, keepdims)


@composite()
def nanmean(x: Formula, axis: AxisChoice = None, keepdims: bool = False) -> Formula:
    missing = call("isnan", x)
    return where(missing, 0, x).reduce("sum", axis, keepdims) / (~missing).reduce("sum", axis, keepdims)


def _vector_norm(x: Formula, order: Any = 2, axis: AxisChoice = None, keepdims: bool = False) -> Formula:
    if not isinstance(order, int | float) or math.isnan(order):
        raise Fault(f"the order of a norm must be a constant number, not {x.build.describe(order)}")
    if math.isinf(order):
        return abs(x).reduce("max" if order > 0 else "min", axis, keepdims)
    if order == 0:
        return x.holding(cast(x.build, count_nonzero(x.build, x.value, axis, keepdims), x.term.dtype))
    if order == 1:
        return abs(x).reduce("sum", axis, keepdims)
    total = (x * x if order == 2 else abs(x) ** order).reduce("sum", axis, keepdims)
    if order < 0:
        return total ** (1 / order)
    return where(total.equals(0), 0, where(total.equals(0), 1, total) ** (1 / order))  # whose gradient at 0 is 0


vector_norm = composite()(_vector_norm)


@composite()
def normalize(x: Formula, p: Any, axis: AxisChoice, eps: Any) -> Formula:
    return x / call("maximum", _vector_norm(x, p, axis, True), eps)


def _last_axes(x: Formula, normalized_shape: Extent | tuple[Extent, ...] | None) -> tuple[int, ...]:
    """With no shape, the last axis alone."""
    build, shape = x.build, x.term.shape
    normalized_shape = shape[-1:] if normalized_shape is None else normalized_shape
    given = normalized_shape if isinstance(normalized_shape, tuple) else (normalized_shape,)
    wanted = [build.extent(extent, "a dimension of normalized_shape") for extent in given]
    message = f"{build.show_shape(tuple(wanted))} is not the shape of the last axes of {build.describe(x.value)}"
    if not 0 < len(wanted) <= len(shape):
        raise Fault(message)
    for extent, own in zip(wanted, shape[-len(wanted) :], strict=True):
        build.require_equal(extent, own, message, "for the last axis, give x.shape[-1:]")
    return tuple(range(-len(wanted), 0))


def _affine(y: Formula, weight: Operand | None, bias: Operand | None) -> Formula:
    """The result keeps the input's type, whatever the parameters have."""
    for op, parameter in (("mul", weight), ("add", bias)):
        if parameter is not None:
            y = call(op, y, cast(y.build, parameter, y.term.dtype))
    return y


@composite()
def layer_norm(
    x: Formula, normalized_shape: Any = None, weight: Any = None, bias: Any = None, eps: Any = 1e-5
) -> Formula:
    axes = _last_axes(x, normalized_shape)
    return _affine((x - x.reduce("mean", axes, True)) * call("rsqrt", x.reduce("var", axes, True) + eps), weight, bias)


@composite()
def rms_norm(x: Formula, normalized_shape: Any = None, weight: Any = None, eps: Any = None) -> Formula:
    """The default `eps` is that of the type that it computes in, as in PyTorch."""
    eps = 2.0 ** (1 - x.term.dtype.format.digits) if eps is None else eps
    return _affine(x * call("rsqrt", (x * x).reduce("mean", _last_axes(x, normalized_shape), True) + eps), weight, None)
