"""The same program at other shapes. `ties.py` says which shapes are consistent, and the caller chooses among them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..core.casts import convert
from ..frontend.spec import build_op, read_terms
from ..graph import Shape
from ..index import ONE, Index, const
from ..op import Op, Sizes, Tensor, contiguous_strides
from .equations import Values
from .extents import resolve
from .terms import Term, post_order
from .ties import Axes, Ties, without_factor

_ALIGNMENT = 16  # elements. A stride keeps its remainder by this, and so its alignment to the widest access
_MOST_GAP = 4  # a stride may be this many times what a dense layout needs


class Resizer:
    """`document` is a `ParsedSpec.document`."""

    def __init__(self, document: Mapping[str, Any], sizes: Sizes) -> None:
        self._document = dict(document)
        self._signature, self.results = read_terms(self._document)
        self.inputs, self.terms = self._signature.inputs, post_order(self.results)
        self.ties = Ties(self.inputs, self.terms, sizes)

    def op(self, values: Values) -> Op:
        """The op at a solution of the ties. It lists one combination of dynamic sizes."""
        symbols, terms = self.ties.symbols(values), dict[Term, Term]()
        counts = self._mean_counts(values)
        for term in self.terms:
            shape, args = self._shape(term.shape, self.ties.axes[term], values), [terms[arg] for arg in term.args]
            terms[term] = replace(
                term,
                args=(args[0], counts[term]) if term in counts else tuple(args),
                params=self._params(term, shape, values),
                shape=shape,
                needs=tuple(need for need in term.needs if need.holds.evaluate(symbols) >= 0),
            )
        pairs = zip(self._signature.sizes, symbols.values(), strict=True)
        signature = replace(
            self._signature,
            inputs=tuple(self._input(position, values) for position in range(len(self.inputs))),
            sizes=tuple(replace(size, values=(value,)) for size, value in pairs),
        )
        return build_op(self._document, signature, [terms[result] for result in self.results])

    def span(self, position: int, values: Values) -> int:
        """The elements from the first of an input to its last, with the gaps of its layout."""
        tensor, symbols = self._input(position, values), self.ties.symbols(values)
        reaches = [(n - 1) * stride for n, stride in zip(tensor.shape, tensor.strides, strict=True)]
        return 1 + sum(abs(resolve(reach).evaluate(symbols)) for reach in reaches)

    def _extent(self, extent: Index, unknown: int, values: Values) -> Index:
        value = values[self.ties.root(unknown)]
        if extent.is_constant:
            return const(value)
        rest = without_factor(extent)
        return rest * (value // resolve(rest).evaluate(self.ties.symbols(values))) if value else extent

    def _shape(self, shape: Shape, axes: Axes, values: Values) -> Shape:
        return tuple(self._extent(extent, unknown, values) for extent, unknown in zip(shape, axes, strict=True))

    def _params(self, term: Term, shape: Shape, values: Values) -> tuple[Any, ...]:
        def walk(axis: int, start: Index, step: int) -> tuple[Index, int]:
            if (span := self.ties.spans.get((term, axis))) is None:
                return start, step
            return self._extent(start, span.start, values), span.sign * values[span.step]

        match term.op:
            case "view":
                walks = enumerate(term.params[1])
                return shape, tuple((*walk(axis, start, step), own) for axis, (start, step, own) in walks)
            case "reshape":
                return (shape,)
            case "arange":
                return (*walk(0, *term.params[:2]), shape[0])
        return term.params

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
        counts = {}
        for mean in (_moved(term.args[1]) for term in self.terms if term.op == "sub"):
            if mean.op not in ("div", "mul") or not mean.args[1].dtype.is_float:
                continue
            total, number = _moved(mean.args[0]), mean.args[1]
            if total.op == "sum" and number.op == "constant":
                axes, power = self.ties.roots(self.ties.reduced[total]), 1 if mean.op == "div" else -1
                old, new = (math.prod(each[unknown] for unknown in axes) for each in (self.ties.values, values))
                if old and math.isclose(float.fromhex(number.params[0]), old**power, rel_tol=2**-23):
                    value = float(convert(float(new) ** power, number.dtype))
                    counts[mean] = replace(number, params=(value.hex(),))
        return counts


def _moved(term: Term) -> Term:
    """The term of which this is a view."""
    while term.op in ("view", "reshape"):
        term = term.args[0]
    return term
