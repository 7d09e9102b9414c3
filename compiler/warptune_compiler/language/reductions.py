"""Reductions and normalisers. `library.py` lists the kinds."""

from __future__ import annotations

import math

from ..core.index import ONE
from . import extents, views
from .build import TermBuilder
from .elementwise import check_computable
from .faults import Fault
from .library import REDUCTIONS, float_type
from .terms import NormaliseTerm, Operand, ReduceTerm, Term

AxisChoice = int | tuple[int, ...] | None
"""None is every axis, and a negative one counts from the end."""


def reduce(
    build: TermBuilder, kind: str, value: Operand, axis: AxisChoice = None, keepdims: bool = False, ddof: float = 0
) -> Term:
    x, row = build.tensor(value), REDUCTIONS[kind]
    dtype, axes = row.result_type(check_computable(x.dtype)), _sorted_axes(build, x, axis)
    if not isinstance(keepdims, int) or keepdims not in (0, 1):
        raise Fault(f"keepdims must be True or False, not {build.describe(keepdims)}")
    if not isinstance(ddof, int | float) or not math.isfinite(ddof):
        raise Fault(f"ddof must be a finite constant, not {build.describe(ddof)}")
    needs = []
    if row.needs_elements:
        message = f"{kind} over an empty axis of {build.describe(x)} has no value"
        needs = build.require(extents.numel(x.shape[axis] for axis in axes) - 1, message)
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = tuple(x.shape[axis] for axis in kept)
    result = build.add(ReduceTerm((x,), dtype, shape, kind, axes, ddof + 0.0 if row.takes_ddof else None), needs)
    if not keepdims:
        return result
    return views.place(build, result, tuple(ONE if axis in axes else n for axis, n in enumerate(x.shape)), kept)


def normalise(build: TermBuilder, kind: str, value: Operand, axis: AxisChoice) -> Term:
    x = build.tensor(value)
    dtype = float_type(check_computable(x.dtype))
    return build.add(NormaliseTerm((x,), dtype, x.shape, kind, _sorted_axes(build, x, axis)))


def _sorted_axes(build: TermBuilder, x: Term, axis: AxisChoice) -> tuple[int, ...]:
    rank = len(x.shape)
    return tuple(range(rank)) if axis is None else tuple(sorted(build.axes(axis, rank)))
