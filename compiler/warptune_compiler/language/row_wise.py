"""Functions of whole rows that are no reductions: scans, `topk` and `bincount`."""

from __future__ import annotations

from ..core.dtypes import I32, I64, DType
from ..core.index import const
from . import views
from .build import TermBuilder
from .elementwise import check_computable
from .faults import Fault, quote
from .graph_builder import replaced
from .terms import Extent, Operand, RowWiseTerm, Term

MAX_K = 64  # a warp keeps the best so far in its registers, and finds them one at a time


def scan(build: TermBuilder, kind: str, value: Operand, axis: int | None) -> Term:
    """`kind` is cumsum or cumprod. With no axis, the tensor is flattened first."""
    x = build.tensor(value)
    dtype = x.dtype if check_computable(x.dtype).is_float else I64
    if axis is None:
        x, axis = views.reshape(build, x, (-1,)), 0
    return build.add(RowWiseTerm((x,), dtype, x.shape, kind, build.axis(axis, len(x.shape))))


def topk(build: TermBuilder, value: Operand, k: int, axis: int = -1) -> tuple[Term, Term]:
    """The values and their indices."""
    x = build.tensor(value)
    check_computable(x.dtype)
    along, count = build.axis(axis, len(x.shape)), build.integer(k, "the k of topk")
    if count < 0:
        raise Fault(f"the k of topk cannot be negative, and is {quote(count)}")
    if count > MAX_K:
        hint = f"use a k of {MAX_K} or less; for more, call your library's topk or sort, and pass its result in"
        raise Fault(f"the k of topk is {quote(count)}; the limit is {MAX_K}", hint)
    message = f"topk cannot take {count} elements from axis {along} of {build.describe(x)}"
    needs = build.require(x.shape[along] - count, message, "use a smaller k, or pad the axis with -inf")
    shape = replaced(x.shape, along, const(count))
    values = build.add(RowWiseTerm((x,), x.dtype, shape, "top_values", along), needs)
    return values, build.add(RowWiseTerm((x,), I64, shape, "top_indices", along), needs)


def bincount(build: TermBuilder, value: Operand, bins: Extent) -> Term:
    ids = build.tensor(value)
    if ids.dtype.is_float:
        raise Fault(f"bincount counts integers, not {ids.dtype}", "cast them, as in i64(floor(x))")
    if not ids.shape:
        raise Fault(f"bincount needs an axis to count along, and {build.describe(ids)} has none", "write ids[None]")
    length = build.extent(bins, "the number of bins")
    needs = build.require(length, f"the number of bins, {build.show(length)}, cannot be negative")
    return build.add(RowWiseTerm((ids,), I64, (*ids.shape[:-1], length), "bincount", len(ids.shape) - 1), needs)


def operand_type(term: RowWiseTerm) -> DType:
    """What the graph's node takes."""
    dtype = term.args[0].dtype
    if term.kind.startswith("cum") or dtype.is_float:
        return dtype.compute if dtype.is_float else I64
    return I32 if I32.holds(dtype) else I64
