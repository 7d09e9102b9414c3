"""When each write happens. A `Put` destroys the version before it, so all that reads that version must come first.

A plan runs in epochs. Each computes what it can and then does its writes, and the next one reads their results. Most
ops have one. A value that is needed after its memory has been overwritten is first copied to a workspace.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import IntEnum

from ..core.dtypes import DType
from ..core.errors import CompilerBug
from ..core.index import Index, Symbol, Var, never_negative
from ..graph.nodes import Constant, Input, Node, Put, View, own_coords, topological, with_operands
from .cuts import nominal
from .patch import Patch

RECENT_WRITES = 8  # that a write may run beside, if it is apart from them; a limit keeps planning linear


class Caution(IntEnum):
    """How the writes to one tensor are placed. The planner takes the first under which nothing races."""

    FUSED = 0  # in any stage that can compute them
    LAST = 1  # after the other stages of their epoch
    STAGED = 2  # last of all, from copies of their values and indices

    def raised(self) -> Caution:
        if self is Caution.STAGED:
            raise CompilerBug("a write races with a read, though it was made from copies")
        return Caution(self + 1)


Cautions = dict[int | None, Caution]  # by `Put.home`


class PutOrder:
    """`results` are the given ones, reading from `copies` where they must. The planner stores every copy."""

    def __init__(self, results: tuple[Node, ...], cautions: Cautions) -> None:
        self.results, self.copies, self.epochs = results, set[Node](), 1
        self._cautions, self._epoch, self._puts = cautions, dict[Node, int](), list[Put]()
        order = topological(results)
        if any(isinstance(node, Put) for node in order):
            self._protect(order, _epochs(order))

    def is_computed_in(self, node: Node, epoch: int) -> bool:
        """Never true of a write, which `patches` gives."""
        return self._epoch.get(node, 0) == epoch and not isinstance(node, Put)

    def patches(self, epoch: int, stored: dict[Node, int], last_stage: Callable[[], int]) -> Iterator[Patch]:
        """Those of the epoch. The caller places each before it takes the next, and notes the stage in `stored`."""
        due = [put for put in self._puts if self._epoch[put] == epoch]
        for caution in Caution if due else ():
            barrier = Constant(DType.BOOL, (), True)  # stands for the stages so far
            stored[barrier] = -1 if caution is Caution.FUSED else last_stage()
            for put in due:
                if self._cautions.get(put.home, Caution.FUSED) is caution:
                    value = put.value
                    patch = Patch(
                        put.dtype, value.shape, value, own_coords(value.shape), put, (barrier, *_overlapped(put))
                    )
                    if patch.numel.hi > 0 and put.numel.hi > 0:
                        yield patch
                    stored[put] = max(stored.get(patch, -1), stored.get(put.base, -1) if put.base else -1)

    def _protect(self, order: list[Node], epochs: Mapping[Node, int]) -> None:
        puts = [node for node in order if isinstance(node, Put)]
        inputs = {node.position: node for node in order if isinstance(node, Input)}
        overwritten = {put.base or (None if put.home is None else inputs.get(put.home)): epochs[put] for put in puts}
        new: dict[Node, Node] = {}
        expiry: dict[Node, float] = {}  # the last epoch in which all that a node reads is still there
        copies: dict[Node, Node] = {}
        for old in order:
            needed = epochs[old]
            if isinstance(old, Put) and self._cautions.get(old.home) is Caution.STAGED:
                needed += 1
            reads = _read_operands(old)
            operands = [self._copy(new[x], copies) if expiry[x] < needed else new[x] for x in reads]
            node = new[old] = with_operands(old, (*operands, *(new[x] for x in old.operands[len(reads) :])))
            self._epoch[node] = epochs[old]
            if isinstance(old, Input | Put):
                expiry[old] = overwritten.get(old, math.inf)
            else:
                expiry[old] = min((expiry[x] for x in reads if expiry[x] >= needed), default=math.inf)
            if isinstance(node, Put):
                self._puts.append(node)
        self.results = tuple(new[result] for result in self.results)
        self.epochs = 1 + max(self._epoch.values())

    def _copy(self, node: Node, copies: dict[Node, Node]) -> Node:
        """A broadcast is copied before it is stretched."""
        if node not in copies:
            if isinstance(node, View) and nominal(node.numel) > nominal(node.source.numel):
                copies[node] = replace(node, source=self._copy(node.source, copies))
            else:
                copies[node] = View(node.dtype, node.shape, node, own_coords(node.shape))
                self.copies.add(copies[node])
            self._epoch[copies[node]] = self._epoch[node] + isinstance(node, Put)
        return copies[node]


def _read_operands(node: Node) -> tuple[Node, ...]:
    """A write does not read its base."""
    return (node.value, *node.indices) if isinstance(node, Put) else node.operands


def _epochs(order: list[Node]) -> dict[Node, int]:
    """The earliest for each node, but the last for a write that nothing waits for."""
    read = {operand for node in order for operand in _read_operands(node)}
    epochs: dict[Node, int] = {}
    for node in order:
        epochs[node] = max((epochs[x] + (isinstance(x, Put) and x in read) for x in node.operands), default=0)
    last, awaited = max(epochs.values()), set(read)
    for node in reversed(order):
        if isinstance(node, Put) and node not in awaited:
            epochs[node] = last
        elif isinstance(node, Put) and node.base:
            awaited.add(node.base)
    return epochs


def _overlapped(put: Put) -> list[Put]:
    """The latest earlier write to its memory that may touch the same elements, if there is one."""
    clear, earlier = recent_apart(put), put.base
    while earlier in clear:
        assert isinstance(earlier, Put)
        earlier = earlier.base
    return [earlier] if isinstance(earlier, Put) else []


def recent_apart(put: Put) -> set[Put]:
    """Those of the last few writes to its memory that never touch the same elements."""
    names: dict[Symbol, Index] = {
        leaf: Var(f"other_{leaf.name}", leaf.extent).index
        for coord in put.coords
        for leaf in coord.leaves
        if isinstance(leaf, Var)
    }
    coords = tuple(coord.substitute(names) for coord in put.coords)
    return {earlier for earlier in put.chain[-1 - RECENT_WRITES : -1] if are_apart(coords, earlier.coords)}


def are_apart(one: tuple[Index, ...], other: tuple[Index, ...]) -> bool:
    """Whether the two never name the same element, whatever their variables. They must have none in common."""
    for a, b in zip(one, other, strict=True):
        gap = a - b
        period = (gap - gap.constant).divisor
        if never_negative(gap - 1) or never_negative(-gap - 1) or (period and gap.constant % period):
            return True
    return False
