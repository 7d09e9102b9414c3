"""Makes the terms of a backward op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core.index import Index
from ..frontend.aliases import Array
from ..frontend.interpreter import Interpreter
from ..graph.op import DynamicSize, Requirement
from ..language.build import TermBuilder
from ..language.elementwise import cast, plain
from ..language.terms import ApplyTerm, ConstantTerm, SizeTerm, Term


class BackwardBuilder(TermBuilder):
    """It drops what a general rule leaves over at a constant, such as the `** 1` in the slope of `x ** 2`."""

    def __init__(self, sizes: Sequence[DynamicSize]) -> None:
        super().__init__(sizes)
        self.forward: set[Term] = set()

    def copy(self, term: Term, args: Sequence[Term]) -> Term:
        """A forward term, unchanged but for its arguments."""
        self.forward.add(copied := super().add(replace(term, args=tuple(args))))
        return copied

    def add(self, term: Term, needs: Sequence[Requirement] = ()) -> Term:
        kept = _simpler(term) if isinstance(term, ApplyTerm) else None
        if kept is not None and not kept.weak and (kept.dtype, kept.shape) == (term.dtype, term.shape):
            return kept
        return super().add(term, needs)

    def formula(self, text: str, /, **values: Any) -> Any:
        """The value of an expression in the spec language."""
        program = Interpreter(self, {name: _as_variable(value) for name, value in values.items()})
        return program.use(program.expression(text))

    def widened(self, term: Term) -> Term:
        return term if term.weak else cast(self, term, term.dtype.compute)


def _as_variable(value: Any) -> Any:
    match value:
        case ConstantTerm(weak=True):
            return value.value
        case SizeTerm():
            return value.extent
        case Index():
            return plain(value)
    return Array(value) if isinstance(value, Term) and not value.weak else value


def _simpler(term: ApplyTerm) -> Term | None:
    first = term.args[0]
    if term.function == "where" and isinstance(first, ConstantTerm):
        return term.args[1 if first.value else 2]
    if term.function in ("mul", "div", "pow") and is_number(term.args[1], 1):
        return first
    if term.function == "neg" and isinstance(first, ApplyTerm) and first.function == "neg":
        return first.args[0]
    return None


def is_number(term: Term, value: float) -> bool:
    return isinstance(term, ConstantTerm) and term.value == value
