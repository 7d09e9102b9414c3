"""Finds a maximum that only keeps `exp` from overflowing, as in a softmax or a log-sum-exp that is written out.

No output changes with it, so it needs no gradient. Working that 0 out would cost another pass over each row.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..core.index import ONE, ZERO
from ..language.terms import ApplyTerm, CastTerm, ReduceTerm, Term, ViewTerm


class _Effect(NamedTuple):
    """If the maximum grows by d, a term grows by k * d, or by a factor of exp(k * d). k is `rate` times `scale`."""

    is_factor: bool
    rate: int
    scale: tuple[tuple[str, Term], ...]  # multiplications and divisions by numbers
    kept: bool  # the term has the reduced axes, perhaps of length 1


class _Matters(Exception):
    pass


def cancels(top: ReduceTerm, terms: Sequence[Term], outputs: Collection[Term]) -> bool:
    effects: dict[Term, _Effect] = {top: _Effect(False, 1, (), kept=False)}
    try:
        for term in terms:
            if any(arg in effects for arg in term.args):
                effect = _effect(top, term, [effects.get(arg) for arg in term.args])
                if effect.rate:
                    effects[term] = effect
    except _Matters:
        return False
    return effects.keys().isdisjoint(outputs)


def _effect(top: ReduceTerm, term: Term, args: list[_Effect | None]) -> _Effect:
    first, source = next(filter(None, args)), top.args[0].shape
    others = [axis for axis in range(len(source)) if axis not in top.axes]
    rows = tuple(ONE if axis in top.axes else extent for axis, extent in enumerate(source))
    match term:
        case CastTerm() if term.dtype.is_float:
            return first
        case ViewTerm() if not first.kept and term.shape == rows and term.walks == tuple((ZERO, 1, k) for k in others):
            return first._replace(kept=True)
        case ViewTerm() if first.kept and (term.args[0].shape, term.shape) == (rows, top.shape):
            if [walk for walk in term.walks if walk.axis is not None] == [(ZERO, 1, k) for k in range(len(others))]:
                return first._replace(kept=False)
        case ReduceTerm(kind="sum" | "mean") if first.is_factor and first.kept and term.axes == top.axes:
            return first._replace(kept=False)
        case ApplyTerm():
            kept = term.shape != top.shape or first.kept
            leading = top.axes == tuple(range(len(top.axes)))  # then broadcasting puts the axes back
            aligned = all(arg.kept == kept or (kept and leading) for arg in args if arg)
            if aligned and term.shape in ((source, rows) if kept else (top.shape,)):
                return _applied(term, args, first)._replace(kept=kept)
    raise _Matters


def _applied(term: ApplyTerm, args: list[_Effect | None], first: _Effect) -> _Effect:
    function, present = term.function, [arg for arg in args if arg]
    if any((arg.is_factor, arg.scale) != (first.is_factor, first.scale) for arg in present):
        raise _Matters
    rates = [arg.rate if arg else 0 for arg in args]
    if function == ("log" if first.is_factor else "exp"):
        return first._replace(is_factor=not first.is_factor)
    if function == "neg":
        return first if first.is_factor else first._replace(rate=-first.rate)
    if function in (("mul", "div") if first.is_factor else ("add", "sub")):
        return first._replace(rate=rates[0] + rates[1] if function in ("mul", "add") else rates[0] - rates[1])
    if function in ("mul", "div") and term.args[1].weak:
        return first._replace(scale=(*first.scale, (function, term.args[1])))
    raise _Matters
