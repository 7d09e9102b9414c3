"""Which regions `auto` takes. Inductor is as good at the others, and its launches cost the host less.

The numbers here are judgements from counts of launches and bytes. None has been timed on a GPU.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from warptune_compiler.scheduling.outline import Outline

from .regions import GraphSteps, Region
from .sketch import Sketch

LEAST_BYTES = 4 * 2**20  # read and written; a smaller kernel ends before the host can launch the next
LEAST_ROW = 32  # elements; Inductor unrolls shorter reductions into their neighbours
MOST_TRAFFIC = 1.25  # over the least, for a plan that is worth having

_CONVOLUTIONS = (torch.ops.aten.convolution.default, torch.ops.aten.convolution_backward.default)


def objection(graph: GraphSteps, region: Region) -> str | None:
    """Why the region should stay with Inductor, as far as the graph shows."""
    if not any(_row_length(graph, root) >= LEAST_ROW for root in region.roots):
        return "it has no long reduction, so Inductor does as well"
    ends = [graph.forms[node] for node in (*region.inputs, *region.outputs)]
    if sum(form.nbytes for form in ends) < LEAST_BYTES:
        return "it is small, and Inductor's launch costs the host less"
    for target, between in _neighbours(graph, region):
        if _is_fusible(target):
            return f"it borders on {target}, which Inductor fuses with it"
        form = graph.forms[between]
        if target in _CONVOLUTIONS and len(form.shape) == 4 and form.memory_order == [0, 1, 2, 3]:
            return "it borders on a convolution, which Inductor may change to channels_last after this pass"
    return None


def plan_objection(sketch: Sketch, launches: Sequence[Outline], least_bytes: int) -> str | None:
    """The same, from our plan. Inductor needs a launch for each shape of reduction, and two if it has few rows."""
    kinds = set()
    for position, step in enumerate(sketch.steps):
        if step.reads_rows:
            source, result = sketch.form(step.operands[0]), sketch.form(position)
            along_memory = [dim for dim in source.memory_order if source.shape[dim] != 1][-1:]
            split = not set(along_memory) <= set(step.dims) or result.elements < LEAST_ROW
            kinds.add((source.elements, result.elements, split))
    if len(launches) > sum(1 + split for _, _, split in kinds):
        return f"our plan has {len(launches)} launches, which is more than Inductor should need"
    moved = sum(launch.read_bytes + launch.written_bytes for launch in launches)
    if moved > MOST_TRAFFIC * least_bytes:
        return f"our plan moves {moved / least_bytes:.1f} times the least bytes"
    return None


def _row_length(graph: GraphSteps, node: Node) -> int:
    step = graph.steps[node]
    if step.kind != "reduce":
        return 0
    form = graph.forms[step.operands[0]]
    return math.prod(form.shape[dim] if type(form.shape[dim]) is int else LEAST_ROW for dim in step.dims)


def _neighbours(graph: GraphSteps, region: Region) -> Iterator[tuple[Any, Node]]:
    """The foreign operators that feed the region or read it, each with the tensor between them."""
    for node in sorted(region.inputs, key=graph.position.__getitem__):
        if node not in graph.steps:
            yield (node.args[0] if node.target is operator.getitem else node).target, node
    stack = list(region.outputs)
    while stack:
        for user in (node := stack.pop()).users:
            if user not in graph.steps:
                yield user.target, node
            elif graph.steps[user].is_view:
                stack.append(user)


def _is_fusible(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload) or target is torch.ops.prims.convert_element_type.default:
        return False
    is_random = target.namespace == "prims" and target.__name__.startswith("inductor_rand")
    return is_random or target is torch.ops.aten.copy_.default or torch.Tag.pointwise in target.tags
