"""Reductions, and the compounds that are built on them."""

from __future__ import annotations

import math

from ..core.dtypes import DType
from ..index import ONE
from . import extents, views
from .elementwise import check_computable
from .faults import Fault
from .terms import Term, Trace

NORMALISERS = ("softmax", "log_softmax")
SPREADS = ("var", "std")
PLAIN = ("sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin", "logsumexp")


def _result_type(kind: str, dtype: DType) -> DType:
    match kind:
        case "any" | "all":
            return DType.BOOL
        case "argmax" | "argmin":
            return DType.I64
        case "max" | "min":
            return dtype
        case "sum" | "prod":
            return dtype if dtype.is_float else DType.I64
    return dtype if dtype.is_float else DType.F32


def reduce(trace: Trace, kind: str, value: object, axis: object, keepdims: object = False, ddof: object = 0) -> Term:
    x = trace.tensor(value)
    rank, dtype = len(x.shape), _result_type(kind, check_computable(x.dtype))
    axes = tuple(range(rank)) if axis is None else tuple(sorted(trace.axes(axis, rank)))
    if not isinstance(keepdims, int) or keepdims not in (0, 1):
        raise Fault(f"keepdims must be True or False, not {trace.describe(keepdims)}")
    if not isinstance(ddof, int | float) or not math.isfinite(ddof):
        raise Fault(f"ddof must be a finite constant, not {trace.describe(ddof)}")
    if kind in NORMALISERS:
        return trace.term(kind, (x,), (axes,), dtype, x.shape)
    needs = []
    if kind in ("max", "min", "argmax", "argmin"):
        message = f"{kind} over an empty axis of {trace.describe(x)} has no value"
        needs = trace.require(extents.numel(x.shape[axis] for axis in axes) - 1, message)
    params = (axes, float(ddof + 0.0).hex()) if kind in SPREADS else (axes,)
    kept = [axis for axis in range(rank) if axis not in axes]
    result = trace.term(kind, (x,), params, dtype, tuple(x.shape[axis] for axis in kept), needs=needs)
    if not keepdims:
        return result
    return views.place(trace, result, tuple(ONE if axis in axes else x.shape[axis] for axis in range(rank)), kept)
