"""Moves arithmetic on scalars and sizes alone out of the graph, to the host."""

from __future__ import annotations

from collections.abc import Iterable

from ..core.dtypes import F32, F64, I64, DType
from ..core.host_arithmetic import ODD, HostProgram, HostStep, is_host_function
from ..graph.nodes import Constant, Iota, Map, Node, Scalar, View, topological, with_operands


def uniform_nodes(order: Iterable[Node]) -> set[Node]:
    """Those that the host can compute. Each has one value at all its points."""
    found: set[Node] = set()
    for node in order:
        if isinstance(node, Map):
            computed = all(arg.dtype is arg.dtype.compute for arg in (node, *node.args))
            derived = computed and is_host_function(node.op, node.dtype)
        else:
            derived = isinstance(node, Scalar | Constant | View) or (isinstance(node, Iota) and not node.shape)
        if derived and found.issuperset(node.operands):
            found.add(node)
    return found


def lift(results: tuple[Node, ...], scalars: tuple[DType, ...]) -> tuple[tuple[Node, ...], HostProgram]:
    """The graph reads the host's results as further scalars, numbered after the op's own."""
    order = topological(results)
    uniform, lifter = uniform_nodes(order), _Lifter(scalars)
    new: dict[Node, Node] = {}

    def use(node: Node) -> Node:
        if node not in new:
            new[node] = lifter.read(node)
        return new[node]

    for node in order:
        if node in uniform:
            continue
        source = node.args[0] if isinstance(node, Map) and node.op == "cast" else None
        if source in uniform and source is not None and source.dtype is F64:  # the cast is to a narrow float
            new[node] = with_operands(node, (lifter.read_narrowed(source),))
        else:
            new[node] = with_operands(node, tuple(map(use, node.operands)))
    return tuple(map(use, results)), HostProgram(scalars, tuple(lifter.steps))


def _unviewed(node: Node) -> Node:
    while isinstance(node, View):
        node = node.source
    return node


class _Lifter:
    def __init__(self, scalars: tuple[DType, ...]) -> None:
        self.first = len(scalars)
        self.steps: list[HostStep] = []
        self._numbers: dict[Node, int] = {}
        self._shared: dict[object, int] = {}

    def read(self, node: Node) -> Node:
        """What the kernel uses in place of a uniform node."""
        inner = _unviewed(node)
        if not isinstance(inner, Map):
            return node
        if size := _size_under_casts(inner):  # left in sight, since Welford's method must find a mean's count
            return Map(node.dtype, node.shape, "cast", (View(I64, node.shape, size, ()),))
        number = self._number(inner)
        if node.dtype in (F32, F64, I64):
            return Scalar(node.dtype, node.shape, number)
        wide = Scalar(I64, node.shape, self._add(HostStep("cast", I64, (number,))))
        return Map(node.dtype, node.shape, "cast", (wide,))

    def read_narrowed(self, node: Node) -> Node:
        return Scalar(F32, node.shape, self._add(HostStep(ODD, F32, (self._number(node),))))

    def _add(self, step: HostStep) -> int:
        key = step.op, step.dtype, step.args, repr(step.given)  # repr tells 0.0 from -0.0
        if key not in self._shared:
            self._shared[key] = self.first + len(self.steps)
            self.steps.append(step)
        return self._shared[key]

    def _number(self, root: Node) -> int:
        stack = [root]
        while stack:
            node = stack[-1]
            if missing := [operand for operand in node.operands if operand not in self._numbers]:
                stack += missing
                continue
            args = tuple(self._numbers[operand] for operand in stack.pop().operands)
            if isinstance(node, Map):
                self._numbers[node] = self._add(HostStep(node.op, node.dtype, args))
            elif isinstance(node, Constant | Iota):
                self._numbers[node] = self._add(HostStep("given", node.dtype, given=node.value))
            else:
                self._numbers[node] = node.position if isinstance(node, Scalar) else args[0]
        return self._numbers[root]


def _size_under_casts(node: Map) -> Iota | None:
    """The size, if the node is only that as a float. Going through f64 changes nothing where f64 holds it."""
    if node.op != "cast" or not node.dtype.is_float:
        return None
    source = _unviewed(node.args[0])
    if isinstance(source, Map) and source.op == "cast" and source.dtype is F64:
        source = _unviewed(source.args[0])
    exact = isinstance(source, Iota) and max(source.value.hi, -source.value.lo) <= 2**53
    return source if isinstance(source, Iota) and exact else None
