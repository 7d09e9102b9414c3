"""The dynamic sizes of a region's spec, and the length of each axis in terms of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import sympy

from warptune_compiler.core.dtypes import DType
from warptune_compiler.core.index import Index, const, product
from warptune_compiler.graph.op import DynamicSize
from warptune_compiler.language.build import TermBuilder
from warptune_compiler.language.terms import Term

from .axes import Factor
from .steps import Size

# A symbolic size is listed where the largest tensor has about this many elements, so that each call finds a default
# schedule that was made for a size near its own.
_LADDER = (2**14, 2**19, 2**24)

Declaration = tuple[str, DType, Sequence[Factor]]


class SpecSizes:
    """Declares the inputs. A symbolic length that none of them reveals gets an empty input, which carries it."""

    def __init__(self, inputs: Sequence[Declaration], tensors: Sequence[Sequence[Factor]]) -> None:
        axes = dict.fromkeys(axis for tensor in tensors for axis in tensor)
        given = dict.fromkeys(axis for _, _, shape in inputs for axis in shape)
        # A size stands for a symbolic expression, or for one axis that counts tokens.
        self._chosen: dict[Size | Factor, Factor] = {}
        self._symbols: dict[Size | Factor, Index] = {}
        for group in (given, [axis for axis in axes if axis not in given]):
            for axis in sorted(group, key=_complexity):
                if type(axis.size) is not int:
                    if _express(axis.size, dict.fromkeys(self._chosen, const(1))) is None:
                        self._chosen[axis.size] = axis
                elif axis.counts_tokens and axis in given:
                    self._chosen[axis] = axis
        self.carried = [axis for axis in self._chosen.values() if axis not in given]
        carriers = [(f"size{k + 1}", DType.U8, [axis, Factor(0, 0)]) for k, axis in enumerate(self.carried)]
        self._inputs = [*inputs, *carriers]

        keys = {str(number): key for number, key in enumerate(self._chosen)}
        trial, _ = self._declare({name: (key, (self._chosen[key].hint,)) for name, key in keys.items()})
        order = [keys[name] for name in trial.inference_order(list(keys))]
        names = ["T"] if len(order) == 1 else ["B", "S", *(f"N{number}" for number in range(3, len(order) + 1))]
        symbolic = next((key for key in order if not isinstance(key, Factor)), None)
        listed = [
            _ladder(self._chosen[key], tensors) if key is symbolic else (self._chosen[key].hint,) for key in order
        ]
        self.build, self.inputs = self._declare(dict(zip(names, zip(order, listed, strict=True), strict=False)))

    def _declare(self, sizes: Mapping[str, tuple[Size | Factor, tuple[int, ...]]]) -> tuple[TermBuilder, list[Term]]:
        build = TermBuilder([DynamicSize(name, values) for name, (_, values) in sizes.items()])
        self._symbols = {key: build.size(name) for name, (key, _) in sizes.items()}
        self._extents: dict[Factor, Index] = {}
        return build, [build.input(name, dtype, list(map(self.extent, axes))) for name, dtype, axes in self._inputs]

    def extent(self, axis: Factor) -> Index:
        if axis not in self._extents:
            extent = self._symbols[axis] if axis in self._symbols else _express(axis.size, self._symbols)
            assert extent is not None
            self._extents[axis] = extent
        return self._extents[axis]


def _complexity(axis: Factor) -> tuple[int, int]:
    """Simple expressions become sizes first, so that the others can be written with them."""
    return (0, 0) if type(axis.size) is int else (sympy.count_ops(axis.size), 1)


def _express(size: Size, known: Mapping[Size | Factor, Index]) -> Index | None:
    """As a polynomial of the known expressions."""
    if type(size) is int or size.is_Integer:
        return const(int(size))
    if size in known:
        return known[size]
    if size.is_Add or size.is_Mul or (size.is_Pow and size.exp.is_Integer and size.exp > 0):
        args = [size.base] * int(size.exp) if size.is_Pow else size.args
        parts = [part for arg in args if (part := _express(arg, known)) is not None]
        if len(parts) == len(args):
            return sum(parts, const(0)) if size.is_Add else product(parts)
    for other, symbol in known.items():
        if not isinstance(other, Factor) and (size - other).is_Integer:
            return symbol + int(size - other)
    return None


def _ladder(axis: Factor, tensors: Sequence[Sequence[Factor]]) -> tuple[int, ...]:
    """A tensor may grow with the square of a size, as attention's mask does."""
    growth = []
    for tensor in tensors:
        symbolic = [other.size for other in tensor if type(other.size) is not int]
        if power := sum(not size.free_symbols.isdisjoint(axis.size.free_symbols) for size in symbolic):
            growth.append((math.prod(other.hint for other in tensor), power))
    factors = [min((wanted / elements) ** (1 / power) for elements, power in growth) for wanted in _LADDER]
    rungs = [2 ** round(math.log2(axis.hint * factor)) for factor in factors]
    return tuple(sorted({axis.hint, *(rung for rung in rungs if rung > axis.hint)}))
