"""The same program at other shapes. `ties.py` says which shapes are consistent, and the caller chooses among them."""

from __future__ import annotations

import math
from dataclasses import replace

from ..core.casts import convert
from ..core.index import ONE, Index, const
from ..graph.nodes import Shape
from ..graph.op import Op, Sizes, Tensor, contiguous_strides
from .equations import Values
from .expand import to_op
from .extents import resolve
from .terms import ApplyTerm, ArangeTerm, ConstantTerm, Definition, ReduceTerm, ReshapeTerm, Term, ViewTerm, Walk
from .ties import Axes, Ties, without_factor

_ALIGNMENT = 16  # elements. A stride keeps its remainder by this, and so its alignment to the widest access
_MOST_GAP = 4  # a stride may be this many times what a dense layout needs


class Resizer:
    def __init__(self, definition: Definition, sizes: Sizes) -> None:
        self._definition = definition
        self.inputs, self.terms, self.results = definition.inputs, definition.terms, definition.results
        self.ties = Ties(self.inputs, self.terms, sizes)

    def op(self, values: Values) -> Op:
        return to_op(self.definition(values))

    def definition(self, values: Values) -> Definition:
        """The program at a solution of the ties. It lists one combination of dynamic sizes."""
        symbols, terms = self.ties.symbols(values), dict[Term, Term]()
        counts = self._mean_counts(values)
        for term in self.terms:
            args = [terms[arg] for arg in term.args]
            terms[term] = replace(
                self._with_spans(term, values),
                args=(args[0], counts[term]) if term in counts else tuple(args),
                shape=self._shape(term.shape, self.ties.axes[term], values),
                requirements=tuple(need for need in term.requirements if need.holds.evaluate(symbols) >= 0),
            )
        pairs = zip(self._definition.sizes, symbols.values(), strict=True)
        return replace(
            self._definition,
            inputs=tuple(self._input(position, values) for position in range(len(self.inputs))),
            sizes=tuple(replace(size, values=(value,)) for size, value in pairs),
            outputs={name: terms[result] for name, result in self._definition.outputs.items()},
            updates={position: terms[result] for position, result in self._definition.updates.items()},
        )

    def span(self, position: int, values: Values) -> int:
        """The elements from the first of an input to its last, with the gaps of its layout."""
        tensor, symbols = self._input(position, values), self.ties.symbols(values)
        reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
        return 1 + sum(abs(resolve(reach).evaluate(symbols)) for reach in reaches)

    def _extent(self, extent: Index, value: int, values: Values) -> Index:
        if extent.is_constant:
            return const(value)
        rest = without_factor(extent)
        return rest * (value // resolve(rest).evaluate(self.ties.symbols(values))) if value else extent

    def _shape(self, shape: Shape, axes: Axes, values: Values) -> Shape:
        return tuple(
            self._extent(extent, values[k], values) for extent, k in zip(shape, self.ties.roots(axes), strict=True)
        )

    def _with_spans(self, term: Term, values: Values) -> Term:
        """The term with the new start and step of each of its spans."""

        def walk(axis: int, start: Index, step: int) -> tuple[Index, int]:
            if (span := self.ties.spans.get((term, axis))) is None:
                return start, step
            return self._extent(start, self.ties.start(span, values), values), span.sign * values[span.step]

        if isinstance(term, ViewTerm):
            walks = enumerate(term.walks)
            return replace(term, walks=tuple(Walk(*walk(axis, start, step), own) for axis, (start, step, own) in walks))
        if isinstance(term, ArangeTerm):
            start, step = walk(0, term.start, term.step)
            return replace(term, start=start, step=step)
        return term

    def _input(self, position: int, values: Values) -> Tensor:
        """Dense axes stay dense, in the same order. A gap between them is kept if it is small, and else made so."""
        tensor, symbols = self.inputs[position], self.ties.symbols(values)
        shape = self._shape(tensor.shape, self.ties.inputs[position], values)
        if tensor.strides == contiguous_strides(tensor.shape):
            return replace(tensor, shape=shape, strides=contiguous_strides(shape))
        before = [resolve(stride).evaluate(self.ties.symbols(self.ties.values)) for stride in tensor.strides]
        moving = [axis for axis, stride in enumerate(before) if stride and shape[axis] != ONE]
        strides, was_dense, dense = list(tensor.strides), ONE, ONE
        for axis in sorted(moving, key=lambda axis: abs(before[axis])):
            sign = -1 if before[axis] < 0 else 1
            old = new = tensor.strides[axis] * sign
            has, needs = (resolve(index).evaluate(symbols) for index in (old, dense))
            if old == was_dense:
                new = dense
            elif has > _MOST_GAP * needs + _ALIGNMENT:
                new = const(needs + 1 + (has - needs - 1) % _ALIGNMENT)
            strides[axis], was_dense, dense = new * sign, old * tensor.shape[axis], new * shape[axis]
        return replace(tensor, shape=shape, strides=tuple(strides))

    def _mean_counts(self, values: Values) -> dict[Term, Term]:
        """The new `n` for each `sum(v) / n` that is a mean and is subtracted. No other number in a program changes.

        The compiler uses Welford's method only if `n` is the length of the sum, so it is a size in all but name.
        """
        counts: dict[Term, Term] = {}
        differences = [term for term in self.terms if isinstance(term, ApplyTerm) and term.function == "sub"]
        for mean in (_moved(term.args[1]) for term in differences):
            if (
                not isinstance(mean, ApplyTerm)
                or mean.function not in ("div", "mul")
                or not mean.args[1].dtype.is_float
            ):
                continue
            total, number = _moved(mean.args[0]), mean.args[1]
            if isinstance(total, ReduceTerm) and total.kind == "sum" and isinstance(number, ConstantTerm):
                axes, power = self.ties.roots(self.ties.reduced[total]), 1 if mean.function == "div" else -1
                old, new = (math.prod(each[unknown] for unknown in axes) for each in (self.ties.values, values))
                if old and math.isclose(number.value, old**power, rel_tol=2**-23):
                    counts[mean] = replace(number, value=convert(float(new) ** power, number.dtype))
        return counts


def _moved(term: Term) -> Term:
    """The term of which this is a view."""
    while isinstance(term, ViewTerm | ReshapeTerm):
        term = term.args[0]
    return term
