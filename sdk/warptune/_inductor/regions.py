"""Cuts a graph into regions.

A step's *level* is the most foreign nodes (those that stay with Inductor) on any path to it. A region lies in one
level, and holds all that it needs from that level, so no path can leave it and come back.

A *root* is a value that is computed once: a reduction, one that a foreign node reads, or one that later levels would
pay more to compute again than to read. Every other step is repeated in each region that needs it, as in Inductor.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Graph, Node

from warptune_compiler.language.limits import MAX_TENSORS

from .aten import step_of
from .steps import Inexpressible, RuntimeNumber, Step, TensorForm, form_of

# Judgements, not measurements.
_MOST_STEPS = 400  # in a region of several roots; a spec has at most 500 statements
_MOST_TENSORS = MAX_TENSORS - 4  # leaves room for inputs that only carry a size
_MOST_READS = 24  # tensors, of a value that is computed again for each user
_WIDE_BROADCAST = 4  # copies of a sine or cosine, from which it is stored first
_SLIGHT_BYTES = 2**20  # of a tensor that costs less to read than a launch does

_SYMBOLIC = (torch.SymInt, torch.SymFloat)
_CAST = torch.ops.prims.convert_element_type.default


@dataclass(eq=False)
class Region:
    roots: list[Node] = field(default_factory=list)  # in the graph's order
    members: set[Node] = field(default_factory=set)  # the roots too
    inputs: set[Node] = field(default_factory=set)
    outputs: list[Node] = field(default_factory=list)


class GraphSteps:
    """The nodes of a graph that are steps, and why the others are not."""

    def __init__(self, graph: Graph, devices: Container[str]) -> None:
        self.nodes: list[Node] = list(graph.nodes)
        self.position = {node: position for position, node in enumerate(self.nodes)}
        self.steps: dict[Node, Step] = {}
        self.tensors: dict[Node, list[Node]] = {}  # a step's operands that are tensors on its device
        self.forms: dict[Node, TensorForm] = {}
        self.refused: dict[Node, str] = {}
        self._devices = devices
        self._host_numbers: dict[Node, Node] = {}  # each to the input that it is a cast of
        mutated = False
        for node in self.nodes:
            self._note_host_number(node)
            if node.op == "call_function" and node not in self._host_numbers:
                # A region runs later than its first steps did, which only a functional graph allows.
                mutated = mutated or (isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable)
                try:
                    if mutated:
                        raise Inexpressible("it writes in place, or follows such a write")
                    self._add(node)
                except Inexpressible as error:
                    self.refused[node] = str(error)

    def refuse(self, node: Node, why: str) -> None:
        self.steps.pop(node, None)
        self.tensors.pop(node, None)
        self.refused[node] = why

    def is_unpacked(self, node: Node) -> bool:
        """Whether it has several results, all of which are steps."""
        return bool(node.users) and all(user.target is operator.getitem and user in self.steps for user in node.users)

    def _note_host_number(self, node: Node) -> None:
        """A Python float that varies comes as an f64 CPU tensor with no dimensions."""
        if node.op == "placeholder":
            value = node.meta.get("val")
            if isinstance(value, torch.Tensor) and not value.ndim and value.dtype == torch.float64 and _on_cpu(value):
                self._host_numbers[node] = node
        elif node.target is _CAST and node.args[0] in self._host_numbers and node.args[1] == torch.float32:
            self._host_numbers[node] = self._host_numbers[node.args[0]]

    def _form(self, node: Node) -> TensorForm:
        if node not in self.forms:
            self.forms[node] = form_of(node.meta.get("val"))
        return self.forms[node]

    def _add(self, node: Node) -> None:
        if any("val" not in operand.meta for operand in node.all_input_nodes):
            raise Inexpressible("PyTorch does not say what its operands are")
        step = step_of(node)
        form, device = self._form(node), node.meta["val"].device
        if device.type not in self._devices:
            hint = '; "warptune.emulate" takes it' if device.type == "cpu" else ""
            raise Inexpressible(f"it is on the device {device.type}{hint}")
        if "stream" in node.meta.get("custom", ()):
            raise Inexpressible("it runs on a stream of its own")
        if not step.is_view and not form.is_dense:
            raise Inexpressible("its result has gaps or overlaps in memory")
        operands = tuple(self._operand(operand, device) for operand in step.operands)
        if step.kind not in ("map", "iota") and any(isinstance(operand, RuntimeNumber) for operand in operands):
            raise Inexpressible("its operand is a number on the host")
        self.steps[node] = step._replace(operands=operands)
        self.tensors[node] = [operand for operand in operands if isinstance(operand, Node)]

    def _operand(self, operand: Any, device: Any) -> Any:
        if isinstance(operand, bool | int | float):
            return operand
        value = operand.meta["val"] if isinstance(operand, Node) else None
        if isinstance(value, bool | int | float):
            return value
        if isinstance(value, _SYMBOLIC) and value.node.hint is not None:
            return RuntimeNumber(operand, False, isinstance(value, torch.SymFloat))
        if not isinstance(value, torch.Tensor):
            raise Inexpressible("it has an operand that is no plain tensor or number")
        form = self._form(operand)
        if operand in self._host_numbers or (value.device != device and not form.shape and _on_cpu(value)):
            return RuntimeNumber(self._host_numbers.get(operand, operand), True, form.dtype.is_float)
        if value.device != device:
            raise Inexpressible("its operands are on different devices")
        return operand


def _on_cpu(value: Any) -> bool:
    return value.device.type == "cpu"


def find_regions(graph: GraphSteps) -> list[Region]:
    """In an order in which each follows those that it reads."""
    _leave_widening_before_scatters(graph)
    levels, needed = _levels(graph)
    tables = _broadcast_sines(graph)
    roots, homes = _roots(graph, levels, needed | tables, _may_wait(graph) - tables)
    regions = [region for group in _groups(graph, roots, homes) for region in _within_limits(group)]
    regions.sort(key=lambda region: homes[region.roots[0]])
    read = needed.union(*(region.inputs for region in regions))
    for region in regions:
        region.outputs = [root for root in region.roots if root in read]
    return [region for region in regions if region.outputs]


def _leave_widening_before_scatters(graph: GraphSteps) -> None:
    """Inductor fuses such a cast into the scatter, so it is cheaper to store the narrow value."""
    for node, step in list(graph.steps.items()):
        if step.function == "copy" and graph.tensors[node] and node.users:
            wider = graph.forms[node].dtype.itemsize > graph.forms[graph.tensors[node][0]].dtype.itemsize
            if wider and all(user not in graph.steps and _is_scatter(user) for user in node.users):
                graph.refuse(node, "Inductor fuses it into a scatter")


def _is_scatter(node: Node) -> bool:
    name = getattr(node.target, "__name__", "")
    return "index_put" in name or name.startswith("scatter")


def _levels(graph: GraphSteps) -> tuple[dict[Node, int], set[Node]]:
    """The level of each node, and the nodes whose memory a foreign one reads."""
    levels: dict[Node, int] = {}
    needed: set[Node] = set()
    from_sizes: set[Node] = set()  # inputs, and numbers made of them, which no region comes before
    for node in graph.nodes:
        if (step := graph.steps.get(node)) is not None:
            numbers = [operand.node for operand in step.operands if isinstance(operand, RuntimeNumber)]
            levels[node] = max((levels[operand] for operand in graph.tensors[node] + numbers), default=0)
            needed.update(numbers)
            continue
        operands = node.all_input_nodes
        if not operands or (isinstance(node.meta.get("val"), _SYMBOLIC) and from_sizes.issuperset(operands)):
            from_sizes.add(node)
            levels[node] = 0
        elif not graph.is_unpacked(node):
            levels[node] = 1 + max(levels[operand] for operand in operands)
            needed.update(operands)
    for node in reversed(graph.steps):
        if node in needed and graph.steps[node].is_view:
            needed.update(graph.tensors[node])
    return levels, needed


def _broadcast_sines(graph: GraphSteps) -> set[Node]:
    """Tables such as a rotary embedding's, which each head would otherwise compute again."""
    tables: set[Node] = set()
    costly: dict[Node, Node] = {}  # each value with a sine in it, to the tensor that it is or views
    for node, step in graph.steps.items():
        bases = [costly[operand] for operand in graph.tensors[node] if operand in costly]
        if step.is_view and bases:
            costly[node] = bases[0]
        elif bases or step.function in ("sin", "cos"):
            small = [b for b in bases if graph.forms[b].elements * _WIDE_BROADCAST <= graph.forms[node].elements]
            tables.update(small)
            if step.function in ("sin", "cos") or (len(small) < len(bases) and not step.reads_rows):
                costly[node] = node
    return tables


def _may_wait(graph: GraphSteps) -> set[Node]:
    """Small values of small tensors that no foreign operator reads, such as a count of labels saved for backward.

    Their first user's region can write them, which saves a launch.
    """
    slight: set[Node] = set()
    for node, tensors in graph.tensors.items():
        made_of_slight = all(each in slight or each not in graph.steps for each in tensors)
        if made_of_slight and all(graph.forms[each].nbytes <= _SLIGHT_BYTES for each in (node, *tensors)):
            slight.add(node)
    waiting: set[Node] = set()
    for node in filter(slight.__contains__, reversed(graph.steps)):
        if all(user.op == "output" or _computes_with(graph, user, node) or user in waiting for user in node.users):
            waiting.add(node)
    return waiting


def _computes_with(graph: GraphSteps, user: Node, node: Node) -> bool:
    return user in graph.steps and not graph.steps[user].is_view and node in graph.tensors[user]


def _roots(
    graph: GraphSteps, levels: dict[Node, int], early: set[Node], waiting: set[Node]
) -> tuple[dict[Node, None], dict[Node, int]]:
    """The roots in order, and the level in which each step is first computed.

    That is its own level if it is `early`, unless it is also `waiting` for a user. Otherwise it is its first user's.
    """
    homes: dict[Node, int] = {}
    last: dict[Node, int] = {}  # the latest home of a user
    for node in reversed(graph.steps):
        step = graph.steps[node]
        if node in early and not step.is_view and not (node in waiting and node in homes):
            homes[node] = levels[node]
        if (home := homes.get(node)) is not None:
            latest = last[node] if step.is_view else home
            for operand in graph.tensors[node]:
                homes[operand] = min(homes.get(operand, home), home)
                last[operand] = max(last.get(operand, latest), latest)

    roots: dict[Node, None] = {}
    reads: dict[Node, frozenset[Node]] = {}  # what computing it again would read
    for node, step in graph.steps.items():
        sources = frozenset().union(*[reads.get(operand, (operand,)) for operand in graph.tensors[node]])
        if sources and node in homes and not step.is_view:
            form = graph.forms[node]
            forks = last.get(node, 0) > homes[node]
            is_costly = len(sources) > _MOST_READS or (forks and _read_bytes(graph, sources, form) >= 2 * form.nbytes)
            if node in early or step.reads_rows or is_costly:
                roots[node] = None
                continue
        reads[node] = sources
    return roots, homes


def _read_bytes(graph: GraphSteps, sources: frozenset[Node], form: TensorForm) -> int:
    forms = [graph.forms[source] for source in sources]
    return sum(min(each.elements, form.elements) * each.dtype.itemsize for each in forms)


def _cone(graph: GraphSteps, root: Node, roots: Container[Node]) -> Region:
    """A root, and the steps that are repeated for it."""
    cone, stack = Region([root], {root}), [root]
    while stack:
        for operand in graph.tensors[stack.pop()]:
            if operand not in graph.steps or operand in roots:
                cone.inputs.add(operand)
            elif operand not in cone.members:
                cone.members.add(operand)
                stack.append(operand)
    return cone


def _groups(graph: GraphSteps, roots: dict[Node, None], homes: dict[Node, int]) -> list[list[Region]]:
    """The cones of one level belong together if one reads another, or if they share a large tensor."""
    leaders = {root: root for root in roots}

    def leader(root: Node) -> Node:
        while leaders[root] is not root:
            leaders[root] = leaders[leaders[root]]
            root = leaders[root]
        return root

    made_of_nothing: set[Node] = set()
    for node, tensors in graph.tensors.items():
        if made_of_nothing.issuperset(tensors):
            made_of_nothing.add(node)
    cones = {root: _cone(graph, root, roots) for root in roots}
    first_readers: dict[tuple[int, Node], Node] = {}
    for root, cone in cones.items():
        largest = max(graph.forms[member].elements for member in cone.members)
        for source in cone.inputs | cone.members:
            if source in roots and homes[source] == homes[root]:
                other = source
            elif 2 * graph.forms[source].elements >= largest and source not in made_of_nothing:
                other = first_readers.setdefault((homes[root], source), root)
            else:
                continue
            leaders[leader(root)] = leader(other)
    groups = defaultdict(list)
    for root, cone in cones.items():
        groups[leader(root)].append(cone)
    return list(groups.values())


def _within_limits(cones: list[Region]) -> Iterator[Region]:
    """Cuts in the graph's order, which makes no cycle."""
    region = Region()
    for cone in cones:
        tensors = len((region.inputs | cone.inputs) - region.members) + len(region.roots) + 1
        if region.roots and (tensors > _MOST_TENSORS or len(region.members | cone.members) > _MOST_STEPS):
            yield region
            region = Region()
        region.roots += cone.roots
        region.members |= cone.members
        region.inputs |= cone.inputs - region.members
    yield region
