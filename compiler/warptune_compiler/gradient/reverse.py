"""The walk from the outputs' gradients back to those of the inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import assert_never

from ..core.index import ZERO
from ..language import shapes, views
from ..language import terms as t
from ..language.elementwise import cast
from ..language.faults import Fault
from ..language.terms import Definition, Term
from . import elementwise, gathers, movement, reductions
from .flow import Flow, added, settled, unbroadcast, whole
from .formulas import BackwardBuilder
from .reading import mark_of
from .shifts import cancels
from .unused import risky_if_unused


class NoGradient(Exception):
    def __init__(self, term: Term, fault: Fault) -> None:
        self.term, self.fault = term, fault


class ReversePass:
    def __init__(self, forward: Definition, wrt: Collection[int]) -> None:
        self.build = BackwardBuilder(forward.sizes)
        self._terms, self._scalars = forward.terms, forward.scalars
        self.values: dict[Term, Term] = {}  # each forward term in `build`, with no marks
        self.varying: set[Term] = set()  # those that depend on an input in `wrt`
        for term in self._terms:
            args = [self.values[arg] for arg in term.args]
            self.values[term] = args[0] if mark_of(term) else self.build.copy(term, args)
            if (
                isinstance(term, t.ReduceTerm)
                and term.kind == "max"
                and cancels(term, self._terms, forward.outputs.values())
            ):
                continue
            if term.position in wrt if isinstance(term, t.InputTerm) else not self.varying.isdisjoint(_operands(term)):
                self.varying.add(term)
        self._outputs = {self.values[term] for term in forward.outputs.values()}
        self.gradients: dict[Term, Term] = {}  # by forward term, where one has a whole gradient of its own

    def run(self, seeds: list[tuple[Term, Term]]) -> dict[int, Term]:
        """From outputs with their gradients, the gradients that are not 0, by the position of their input."""
        build, results = self.build, {}
        flows: dict[Term, list[Flow]] = defaultdict(list)
        viewed: dict[Term, list[tuple[t.ViewTerm, Flow]]] = defaultdict(list)
        last_view: dict[Term, Term] = {}
        for output, gradient in seeds:
            flows[output].append(Flow(build.widened(gradient)))
        at_risk = risky_if_unused([output for output, _ in seeds], self._scalars)
        for term in reversed(self._terms):
            if term not in self.varying or not (term in flows or term in viewed):
                continue
            value = self.values[term]
            try:
                flow = added(build, flows[term] + movement.through_views(build, value, viewed[term]))
                if isinstance(term, t.InputTerm):
                    results[term.position] = cast(build, whole(build, flow, term.shape).value, term.dtype)
                    continue
                if flow.mask is None:
                    self.gradients[term] = flow.value
                if isinstance(value, t.ViewTerm) and not mark_of(term):
                    viewed[term.args[0]].append((value, flow))
                    last_view[term.args[0]] = term
                    continue
                guarded = term in at_risk and not flow.holes
                for arg, found in self._through(term, Flow(flow.value, flow.mask, True) if guarded else flow):
                    if guarded:  # the terms before this one guard themselves
                        found = Flow(settled(build, found).value, holes=flow.mask is not None)
                    wide = cast(build, found.value, arg.dtype.compute)
                    flows[arg].append(Flow(wide, found.mask, found.holes))
            except Fault as fault:
                raise NoGradient(last_view.get(term, term) if not term.args else term, fault) from None
        return results

    def _through(self, term: Term, flow: Flow) -> Iterator[tuple[Term, Flow]]:
        for position, arg in enumerate(_operands(term)):
            if arg in self.varying and (arg.dtype.is_float or getattr(term, "function", "") == "bitcast"):
                if mark := mark_of(term):
                    args = [self.build.widened(self.values[each]) for each in _operands(term)]
                    result = self.build.widened(self.values[term])
                    found = elementwise.through_formula(
                        self.build, elementwise.WHOLE[mark], args, result, flow, position
                    )
                else:
                    found = self._rule(self.values[term], flow, position, twice=len(set(term.args)) == 1)
                if found is not None:
                    yield arg, found

    def _rule(self, term: Term, flow: Flow, position: int, twice: bool) -> Flow | None:
        build, arg = self.build, term.args[position]
        match term:
            case t.ApplyTerm():
                return elementwise.through_function(build, term, flow, position, twice)
            case t.CastTerm():
                return flow
            case t.BroadcastTerm():
                return unbroadcast(build, flow, term.shape, arg.shape)
            case t.ReshapeTerm():
                flow = whole(build, flow, term.shape)
                return Flow(views.reshape(build, flow.value, arg.shape), holes=flow.holes)
            case t.ConcatTerm():
                flow = whole(build, flow, term.shape)
                start = sum((part.shape[term.axis] for part in term.args[:position]), ZERO)
                return Flow(shapes.narrow(build, flow.value, term.axis, start, arg.shape[term.axis]), holes=flow.holes)
            case t.ReduceTerm():
                return reductions.through_reduction(build, term, flow)
            case t.NormaliseTerm():
                return reductions.through_normaliser(build, term, flow, self._outputs)
            case t.RowWiseTerm() if term.kind != "top_values":
                return reductions.through_scan(build, term, flow)
            case t.TakeAlongTerm() | t.RowWiseTerm():
                return gathers.through_take_along(build, term, flow)
            case t.TakeTerm():
                return gathers.through_take(build, term, flow)
            case t.PutTerm():
                return movement.through_put(build, term, flow, position)
            case t.ViewTerm() | t.InputTerm() | t.ScalarTerm() | t.ConstantTerm() | t.SizeTerm() | t.ArangeTerm():
                raise AssertionError("`run` takes views and inputs, and the others have no operands")
        assert_never(term)


def _operands(term: Term) -> tuple[Term, ...]:
    return term.args[1:] if mark_of(term) else term.args
