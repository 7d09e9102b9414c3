"""A region with no FX nodes in it, and in an order that does not depend on how the model was written."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from typing import Any, NamedTuple

from torch.fx import Node

from .regions import GraphSteps, Region
from .steps import RuntimeNumber, Step, TensorForm

_COMMUTATIVE = frozenset(("add", "mul", "maximum", "minimum", "and", "or", "xor", "eq", "ne"))
_PLAIN = frozenset(("copy", "add", "sub", "mul", "div", "neg", "where", "eq", "ne", "slice", "select", ""))


class Sketch(NamedTuple):
    """Operands come first. Equal regions have equal sketches."""

    steps: tuple[Step, ...]
    forms: tuple[TensorForm | None, ...]  # None for a number
    outputs: tuple[int, ...]

    def form(self, position: int) -> TensorForm:
        form = self.forms[position]
        assert form is not None
        return form

    @property
    def inputs(self) -> list[int]:
        return [position for position, step in enumerate(self.steps) if step.kind == "input"]


def sketch_of(graph: GraphSteps, region: Region) -> tuple[Sketch, list[Any]]:
    """Also the node or number that each step stands for."""
    operands = _ordered_operands(graph, region)
    steps: list[Step] = []
    sources: list[Any] = []
    placed: dict[Node | RuntimeNumber, int] = {}

    def add(source: Any, step: Step) -> int:
        steps.append(step)
        sources.append(source)
        return len(steps) - 1

    def position_of(operand: Any) -> int:
        if not isinstance(operand, Node | RuntimeNumber):  # with its text, since 0.0 == -0.0 and 1 == True
            return add(operand, Step("constant", options=(operand, repr(operand))))
        if operand not in placed:
            assert isinstance(operand, RuntimeNumber)
            placed[operand] = add(operand, Step("scalar", options=(operand.is_tensor, operand.is_float)))
        return placed[operand]

    stack = [(output, False) for output in reversed(region.outputs)]
    while stack:
        node, ready = stack.pop()
        if ready:
            placed[node] = add(node, graph.steps[node]._replace(operands=tuple(map(position_of, operands[node]))))
        elif node not in placed and node not in operands:
            placed[node] = add(node, Step("input"))
        elif node not in placed:
            stack += [(node, True), *((each, False) for each in reversed(operands[node]) if isinstance(each, Node))]
    forms = tuple(graph.forms[source] if isinstance(source, Node) else None for source in sources)
    return Sketch(tuple(steps), forms, tuple(placed[output] for output in region.outputs)), sources


def _ordered_operands(graph: GraphSteps, region: Region) -> dict[Node, tuple[Any, ...]]:
    """`a + b` and `b + a` get one order: the operand with more dimensions first, then the deeper one."""
    members = sorted(region.members, key=graph.position.__getitem__)
    uses = Counter(operand for member in members for operand in graph.tensors[member])
    marks: dict[Node, tuple[int, int]] = {}  # the depth, and a checksum of what it is made of

    def mark(node: Node) -> tuple[int, int]:
        return marks.get(node) or (0, zlib.crc32(f"{graph.forms[node].dtype} {uses[node]}".encode()))

    def rank(operand: Any) -> tuple[int, ...]:
        if not isinstance(operand, Node):
            return (1,)
        shape, (depth, checksum) = graph.forms[operand].shape, mark(operand)
        return 0, not shape or shape[-1] == 1, shape.count(1) - len(shape), -depth, checksum

    ordered = {}
    for node in members:
        step = graph.steps[node]
        ordered[node] = tuple(sorted(step.operands, key=rank)) if step.function in _COMMUTATIVE else step.operands
        below = [mark(operand) for operand in ordered[node] if isinstance(operand, Node)]
        if step.kind in ("move", "reshape"):
            marks[node] = below[0]
        else:
            marks[node] = 1 + max(below, default=(0,))[0], zlib.crc32(f"{step.function} {below}".encode())
    return ordered


def name_of(graph: GraphSteps, region: Region) -> str:
    """A label such as `LlamaRMSNorm_backward_pow_sum`: the module of its main step, and its telling functions."""
    members = sorted(region.members, key=graph.position.__getitem__)
    reducing = [node for node in members if graph.steps[node].reads_rows]
    main = max(reducing, key=lambda node: graph.forms[graph.tensors[node][0]].elements, default=region.roots[0])
    meta = main.meta if "original_aten" in main.meta or not main.all_input_nodes else main.all_input_nodes[0].meta
    modules = meta.get("fwd_nn_module_stack") or meta.get("nn_module_stack") or {}
    words = [re.findall(r"\w+", str(kind))[-1] for _, kind in list(modules.values())[-1:]]
    words += ["backward"] if meta.get("partitioner_tag") == "is_backward" else []
    functions = dict.fromkeys("take" if graph.steps[n].kind == "take" else graph.steps[n].function for n in members)
    telling = [name for name in functions if name not in _PLAIN] or [name for name in functions if name] or ["copy"]
    return "_".join(words + telling[:3])
