"""How far a contender's output is from the reference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.op import Op
from warptune_tuner.gate.bounds import INF, unit
from warptune_tuner.gate.comparison import Expected
from warptune_tuner.gate.gate import NAN_POISON, Gate
from warptune_tuner.gate.machine import Accumulator, Coords, FlatArray, Machine, Math, Value, read_element

# PyTorch has its own random numbers, and its topk breaks ties in no stated order.
NOT_COMPARABLE = {
    "dropout_add_norm": {"y", "s"},
    "sample": {"token"},
    "moe_router": {"ids"},
    "top_logprobs": {"tokens"},
}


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


class Judge:
    """Holds contenders' results against the gate's reference."""

    def __init__(self, gate: Gate) -> None:
        pairs = zip(gate.results, gate.reference.expected, strict=True)
        self._gate = gate
        self._meters = [ErrorMeter(gate.machine, expected, placed.buffer) for placed, expected in pairs]

    def our_error(self) -> float:
        """Of the outputs that a check by the gate has left. It has already restored the updated inputs."""
        return max((meter() for meter in self._meters[: len(self._gate.outputs)]), default=0.0)

    def peer_error(self, workload: str, framework: Any, results: Sequence[Any]) -> float:
        """Of a peer's outputs, and of the gate's inputs that it updated. Raises ValueError if it is too large."""
        gate, errors = self._gate, []
        skipped = NOT_COMPARABLE.get(workload, set()).copy()
        for result, placed in zip(results, gate.outputs, strict=True):
            if result is None:
                skipped.add(placed.name)
            else:
                gate.machine.fill(placed.buffer.memory, NAN_POISON)
                framework.deliver(result, placed.buffer.memory, placed.buffer.dtype, placed.shape)
        for placed, meter in zip(gate.results, self._meters, strict=True):
            errors.append(0.0 if placed.name in skipped else meter())
            if errors[-1] > tolerance(gate.op, placed.buffer.dtype):
                raise ValueError(f"wrong: {placed.name} is off by {errors[-1]:.3g} of its largest value")
        return max(errors)
