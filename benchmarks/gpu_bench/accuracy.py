"""How far a contender's output is from the reference."""

from __future__ import annotations

import math
from collections.abc import Mapping

from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.op import Op
from warptune_tuner.gate.bounds import INF, unit
from warptune_tuner.gate.comparison import Expected
from warptune_tuner.gate.machine import Accumulator, Coords, FlatArray, Machine, Math, Value, read_element


def tolerance(op: Op, output: DType) -> float:
    """A peer may round at other places than the spec does: a few roundings in the coarsest type on the way."""
    dtypes = [output, *(tensor.dtype for tensor in op.inputs)]
    return max([1e-3, *(min(4 * unit(dtype), 0.125) for dtype in dtypes if dtype.is_float)])


class ErrorMeter:
    """The largest distance from the middle of an element's right values, as a share of the largest right value.

    An integer is measured from the nearest right value instead: the middle of two packed codes means nothing.
    """

    def __init__(self, machine: Machine, expected: Expected, actual: FlatArray) -> None:
        def terms(xp: Math, coords: Coords) -> Mapping[str, Value]:
            first, second = xp.load(expected.first, coords[0]), xp.load(expected.second, coords[0])
            middle, slack = first * 0.5 + second * 0.5, 0.0 if actual.dtype.is_float else second * 0.5 - first * 0.5
            value, known = xp.load(actual, coords[0]), xp.abs(middle) < INF
            distance = xp.where(value == value, xp.fmax(xp.abs(value - middle) - slack, 0.0), INF)
            return {"distance": xp.where(known, distance, 0.0), "scale": xp.where(known, xp.abs(middle), 0.0)}

        self._machine, folds = machine, {"distance": Accumulator("max"), "scale": Accumulator("max")}
        self._totals, self._step = machine.fold([math.prod(expected.shape)], [0], folds, terms)

    def __call__(self) -> float:
        self._step()
        distance, scale = (read_element(self._machine, total) for total in self._totals.values())
        return distance / scale if scale else distance
