"""Smaller versions of an op, for the emulator: the same program under the same plan, at shapes that it can afford."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from warptune_compiler.frontend import parse_spec
from warptune_compiler.graph.op import Op, Sizes, contiguous_strides
from warptune_compiler.language.equations import Equations, Values, smaller_values
from warptune_compiler.language.expand import to_op
from warptune_compiler.language.resize import Resizer
from warptune_compiler.language.terms import Definition, ReshapeTerm
from warptune_compiler.language.ties import Axes
from warptune_compiler.planning.choice import PlanChoice
from warptune_compiler.planning.plan import make_plan
from warptune_compiler.planning.sweeps import arrange

from ..evaluation import Task

# These are chosen, not measured.
LEAST_EXTENTS = (9, 2)  # the compiler plans axes below 9 differently, so they are a last resort
CONTIGUOUS_WEIGHT = 4  # a contiguous axis ends so many times longer than the others, to span vectors and tiles
MOST_PLANS = 100  # that one search may make

DEFAULT_PLAN = PlanChoice()


@dataclass(frozen=True)
class Shrunk:
    definition: Definition
    op: Op
    sizes: Sizes
    elements: int  # of its largest value


class Shrinker:
    def __init__(self, task: Task) -> None:
        definition = parse_spec(task.document).definition
        self._task, self._search = task, _ShapeSearch(definition, task.sizes)
        self.whole = Shrunk(definition, task.op, task.sizes, self._search.elements(self._search.start))
        self.operations = len(self._search.resizer.terms)
        self.reductions = len(self._search.resizer.ties.reduced)

    def shrink(self, elements: int, plan: PlanChoice = DEFAULT_PLAN, *, whole_rows_up_to: int = 0) -> Shrunk:
        """Halve the longest axes until no value has more than `elements`, or none can shrink under the same plan.

        With `whole_rows_up_to`, reduced axes shrink last, and only while a value has more elements than that.
        """
        if self.whole.elements <= elements:
            return self.whole
        best, wanted = self.whole, _outline(self._task.op, plan)
        for search, equations, careful in self._attempts():
            plans = iter(range(MOST_PLANS))

            def fair(values: Values, search: _ShapeSearch = search, plans: Iterator[int] = plans) -> bool:
                return next(plans, None) is not None and _outline(search.resizer.op(values), plan) == wanted

            values = search.run(equations, elements, whole_rows_up_to, fair if careful else lambda values: True)
            if (found := search.elements(values)) < best.elements:
                op = to_op(definition := search.resizer.definition(values))
                best = Shrunk(definition, op, op.combinations[0], found) if _outline(op, plan) == wanted else best
            if best.elements <= max(elements, whole_rows_up_to):
                break
        return best

    def _attempts(self) -> Iterator[tuple[_ShapeSearch, Equations, bool]]:
        """Ways to search, the cheapest and most faithful first. A careful search makes the plan after every step."""
        yield from self._search.attempts()
        if self._task.sizes:  # the formula of a dynamic size can pin a long axis
            fixed = parse_spec(self._task.document, self._task.op.named(self._task.sizes))
            yield from _ShapeSearch(fixed.definition, ()).attempts()


def _outline(op: Op, choice: PlanChoice) -> list[tuple[object, ...]]:
    """What must stay the same for a schedule to mean the same."""
    return [(stage.form, len(arrange(stage, True))) for stage in make_plan(op, choice).stages]


class _ShapeSearch:
    def __init__(self, definition: Definition, sizes: Sizes) -> None:
        self.resizer = Resizer(definition, sizes)
        self._ties = ties = self.resizer.ties
        self.start: Values = ties.values
        self._shapes = {ties.roots(axes) for axes in (*ties.inputs, *ties.axes.values())}
        self._strided = [k for k, t in enumerate(self.resizer.inputs) if t.strides != contiguous_strides(t.shape)]
        self._reduced = {unknown for axes in ties.reduced.values() for unknown in ties.roots(axes)}
        self._dynamic = set(ties.roots(range(len(sizes))))
        laid_out = [term for term in ties.axes if isinstance(term, ReshapeTerm) or term in self.resizer.results]
        in_memory = ties.inputs + [ties.axes[term] for term in laid_out]
        long = [[unknown for unknown in ties.roots(axes) if self.start[unknown] > 1] for axes in in_memory]
        most = max([_numel(self.start, axes) for axes in long], default=0)
        self._contiguous = {axes[-1] for axes in long if axes and 16 * _numel(self.start, axes) >= most}

    def attempts(self) -> Iterator[tuple[_ShapeSearch, Equations, bool]]:
        yield self, self._needed, False
        yield self, self._needed, True
        yield self, self._ties.equations(self._coincidences()), True

    @cached_property
    def _needed(self) -> Equations:
        return self._ties.equations()

    def _coincidences(self) -> Iterator[tuple[Axes, Axes]]:
        """Counts that happen to be equal. The planner may put such results in one kernel."""
        ties, first = self._ties, dict[int, Axes]()
        counted = [*self.resizer.results, *ties.reduced, *(term.args[0] for term in ties.reduced)]
        for axes in [ties.axes[term] for term in counted] + list(ties.reduced.values()):
            yield axes, first.setdefault(_numel(self.start, axes), axes)

    def _counts(self, values: Values) -> Iterator[tuple[int, Axes]]:
        yield from ((_numel(values, axes), axes) for axes in self._shapes)
        # The gaps of a layout are filled with data, which costs less than computing on it.
        yield from ((self.resizer.span(k, values) // 4, self._ties.roots(self._ties.inputs[k])) for k in self._strided)

    def elements(self, values: Values) -> int:
        return max(count for count, _ in self._counts(values))

    def run(self, equations: Equations, elements: int, rows_up_to: int, fair: Callable[[Values], bool]) -> Values:
        values, limit = self.start, max(elements, rows_up_to)
        for floor in LEAST_EXTENTS:
            for goal, frozen in [(elements, self._reduced), (limit, set())] if rows_up_to else [(elements, set())]:
                least = {
                    unknown: 1 if unknown in self._ties.positions else floor
                    for unknown, value in enumerate(values)
                    if value > (1 if unknown in self._ties.positions else floor) and unknown not in frozen
                }
                values = self._descend(equations, values, least, goal, fair)
            if self.elements(values) <= limit:
                break
        return values

    def _descend(
        self, equations: Equations, values: Values, least: dict[int, int], goal: int, fair: Callable[[Values], bool]
    ) -> Values:
        tried = set()
        while large := [axes for count, axes in self._counts(values) if count > goal]:
            unknowns = (equations.tied_to(itertools.chain(*large)) & least.keys()) - self._ties.positions
            for step in self._steps(values, unknowns, least):
                if step not in tried:
                    tried.add(step)
                    if (smaller := equations.lower(values, *step, least)) is not None and fair(smaller):
                        values = smaller
                        break
            else:
                break
        return values

    def _steps(self, values: Values, unknowns: set[int], least: dict[int, int]) -> Iterator[tuple[int, int]]:
        """The longest axes go first, and an axis that is made of others goes last."""

        def rank(unknown: int) -> tuple[bool, float, int]:
            weight = CONTIGUOUS_WEIGHT if unknown in self._contiguous else 1
            return unknown in self._ties.composite, -values[unknown] / weight, unknown

        for unknown in sorted(unknowns, key=rank):
            options = smaller_values(values[unknown], least[unknown])
            if unknown in self._dynamic - self._contiguous - self._reduced and options:
                # The kernel will also serve sizes that are not listed, so give it a tail.
                options.insert(0, options[0] - 1 + options[0] % 2)
            yield from ((unknown, value) for value in options if value >= least[unknown])


def _numel(values: Values, axes: Axes | list[int]) -> int:
    return math.prod([values[unknown] for unknown in axes])
