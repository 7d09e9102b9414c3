"""The forward terms as differentiation needs them.

`detach(x)` is the term `x`, and `relu(x)` and `clip(x, 0, None)` are both `maximum(x, 0)`. Op keys depend on that, but
their gradients differ. So the spec is read again, by a builder that leaves a mark around each such call.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..core.errors import CompilerBug, SpecError
from ..frontend.aliases import Array
from ..frontend.spec import read_definition
from ..graph.op import DynamicSize, Requirement
from ..language.build import TermBuilder
from ..language.faults import Fault
from ..language.terms import ApplyTerm, Definition, Operand, Term

_MARK = "@"


def mark_of(term: Term) -> str | None:
    """A mark's first argument is its value, and the others are the operands of the function that it names."""
    return term.function[1:] if isinstance(term, ApplyTerm) and term.function.startswith(_MARK) else None


class _MarkingBuilder(TermBuilder):
    def __init__(self, sizes: Sequence[DynamicSize], stop: tuple[int, Fault] | None = None) -> None:
        super().__init__(sizes)
        self.order: dict[Term, int] = {}
        self._stop = stop

    def add(self, term: Term, needs: Sequence[Requirement] = ()) -> Term:
        term = super().add(term, needs)
        position = self.order.setdefault(term, len(self.order))
        if self._stop and position == self._stop[0]:
            raise self._stop[1]
        return term

    def whole(self, function: str, result: Any, *operands: Operand) -> Any:
        if not isinstance(result, Term) or result.weak:
            return result
        args = (result, *map(self.lift, operands))
        return self.add(ApplyTerm(args, result.dtype, result.shape, _MARK + function, result.dtype))


@dataclass(frozen=True)
class Forward:
    document: Mapping[str, Any]
    definition: Definition
    names: Mapping[Term, str]  # what the program calls its values
    order: Mapping[Term, int]

    def refusal(self, term: Term, fault: Fault, origin: str | None) -> SpecError:
        """The fault at the term's line. Terms have no lines, so the program is read once more, as far as that one."""
        try:
            read_definition(self.document, partial(_MarkingBuilder, stop=(self.order[term], fault)))
        except Fault as placed:
            return placed.report(origin)
        raise CompilerBug("a program gave other terms when it was read again")


def read_forward(document: Mapping[str, Any]) -> Forward:
    definition, program = read_definition(document, _MarkingBuilder)
    names = {value.term: name for name, value in reversed(program.variables.items()) if isinstance(value, Array)}
    assert isinstance(program.build, _MarkingBuilder)
    return Forward(document, definition, names, program.build.order)
