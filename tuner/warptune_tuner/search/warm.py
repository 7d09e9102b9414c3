"""Warm starts: which stored results are nearest to a task, and what their schedules become for it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Sequence

from warptune_compiler.graph.nodes import Gather, Reduce, RowWise, topological
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.knobs import KnobValue
from warptune_compiler.scheduling.schedule import KernelSchedule

from ..records import Winner

# What each difference counts for, in doublings of every tensor's size. These are judgements, not measurements.
OTHER_OP = 0.5
OTHER_TARGET = 1.0
ONLY_ESTIMATED = 4.0


def structure(op: Op) -> str:
    """Equal for ops that reduce the same axes of tensors of the same ranks, whatever their extents and arithmetic."""
    nodes = topological(op.results)
    reductions = sorted((len(node.source.shape), node.axes) for node in nodes if isinstance(node, Reduce))
    rows = sorted((node.kind, node.axis) for node in nodes if isinstance(node, RowWise))
    ranks = [[len(tensor.shape) for tensor in tensors] for tensors in (op.inputs, op.outputs)]
    text = repr((ranks, reductions, any(isinstance(node, Gather) for node in nodes), *rows))
    return "1-" + hashlib.sha256(text.encode()).hexdigest()[:16]


def extents(op: Op, sizes: Sizes) -> tuple[int, ...]:
    symbols = op.symbols(sizes)
    return tuple(extent.evaluate(symbols) for tensor in op.tensors for extent in tensor.shape)


def nearest_first(results: Iterable[Winner], op: Op, sizes: Sizes, target: str) -> list[Winner]:
    own = extents(op, sizes)

    def distance(result: Winner) -> float:
        apart = sum(abs(math.log2(max(a, 1) / max(b, 1))) for a, b in zip(own, result.extents, strict=False))
        return (
            apart / len(op.tensors)
            + (OTHER_OP if result.op != op.key else 0)
            + (OTHER_TARGET if result.target != target else 0)
            + (ONLY_ESTIMATED if result.evidence != "measured" else 0)
        )

    return sorted(results, key=distance)


def closest_option(wanted: KernelSchedule, options: Sequence[KernelSchedule]) -> KernelSchedule | None:
    """The legal option of the same strategy whose knobs differ least. Another size or GPU may not allow `wanted`."""
    if wanted in options:
        return wanted
    knobs = wanted.knobs
    alike = [option for option in options if option.strategy == wanted.strategy]
    return min(
        alike, key=lambda o: sum(_gap(value, knobs.get(name, value)) for name, value in o.settings), default=None
    )


def _gap(a: KnobValue, b: KnobValue) -> float:
    if isinstance(a, str) or isinstance(b, str):
        return a != b
    return abs(math.log2((abs(a) + 1) / (abs(b) + 1)))
