"""How scans, `topk` and `bincount` take their arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..language import row_wise
from ..language.faults import Fault
from ..language.terms import Term
from .call_site import CallSite


class ValuesAndIndices(NamedTuple):
    values: Any
    indices: Any


def _scan(site: CallSite) -> Term:
    x, axis, dtype = site.bind("x", positional=2, axis=None, dtype=None)
    kind = site.name.replace("cumulative_", "cum")
    return site.converted(row_wise.scan(site.build, kind, site.converted(x, dtype), axis), dtype)


def _topk(site: CallSite) -> ValuesAndIndices:
    """Any order is right for `sorted=False`, so it changes nothing."""
    x, k, axis, largest, is_sorted = site.bind("x", "k", axis=-1, largest=True, sorted=True)
    for name, flag in (("largest", largest), ("sorted", is_sorted)):
        if not isinstance(flag, bool):
            raise Fault(f"{name} must be True or False, not {site.build.describe(flag)}")
    if not largest:
        hint = "take topk(-x, k) and negate its values, or topk(~x, k) for integers; NaN then comes first, not last"
        raise Fault("topk gives the largest only", hint)
    return ValuesAndIndices(*row_wise.topk(site.build, x, k, axis))


def _bincount(site: CallSite) -> Term:
    x, bins, minlength, weights = site.bind("x", n=None, minlength=None, weights=None)
    if weights is not None or (isinstance(bins, Term) and bins.shape):
        hint = "for a few bins, write sum(where(ids == arange(n)[:, None], weights, 0), -1)"
        raise Fault("bincount takes no weights", hint)
    if bins is None or minlength is not None:
        hint = "write bincount(ids, n), which has n bins and leaves out the ids that are not in them"
        raise Fault("in NumPy and PyTorch, the length of a bincount depends on the largest id", hint)
    return row_wise.bincount(site.build, x, bins)


FUNCTIONS: dict[str, Callable[[CallSite], Any]] = {
    **dict.fromkeys(["cumsum", "cumprod", "cumulative_sum", "cumulative_prod"], _scan),
    "topk": _topk,
    "bincount": _bincount,
}
