"""Guards: the facts about a call that a variant's code relies on."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

from .core.index import MAX_SIZE, ONE, ZERO, Index, Symbol, const, product, step
from .executable import Call, Placement
from .graph.nodes import size_symbol
from .graph.op import Op, Sizes, Tensor, contiguous_strides
from .loops.ir import WIDEST_ACCESS
from .planning.plan import Plan

NARROW = 2**30  # leaves room in 32 bits for the threads that overhang a domain
_MULTIPLE = 16  # elements that fill a 16-byte access in any dtype; knowing a larger divisor would widen nothing
_MOST_STRIDE = 2**48


@dataclass(frozen=True)
class Layout:
    """`strides` is "tuned", "dense", or a letter an axis: 0, 1, `a` for any that keeps 16-byte alignment, `s` for any.

    `phase` is None for an aligned tensor, else the first tensor that is misaligned in the same way.
    """

    strides: str
    phase: int | None


@dataclass(frozen=True)
class Guard:
    multiples: tuple[int, ...]  # of each dynamic size
    narrow: bool  # no size, and no stage's rows or columns, exceed NARROW
    layouts: tuple[Layout, ...]


def guard_for(plan: Plan, tuned: Sizes, call: Call) -> Guard:
    """The guard of `call` under a schedule tuned at `tuned`. It is coarse, so that few variants get compiled."""
    op = plan.op
    symbols = op.symbols(call.sizes)
    multiples = []
    for position, (size, model) in enumerate(zip(call.sizes, tuned, strict=True)):
        multiple = math.gcd(model, _MULTIPLE) if size_symbol(position) in _innermost_sizes(op) else 1
        multiples.append(1 if size % multiple else multiple)
    extents = [extent.evaluate(symbols) for extent in plan.extents]
    first: dict[tuple[int, int], int] = {}
    layouts = []
    for position, (tensor, placement) in enumerate(zip(op.tensors, call.tensors, strict=True)):
        phase = placement.address % WIDEST_ACCESS
        leader = first.setdefault((phase, tensor.dtype.itemsize), position) if phase else None
        layouts.append(Layout(_classify(tensor, placement, symbols), leader))
    return Guard(tuple(multiples), max([0, *extents, *call.sizes]) <= NARROW, tuple(layouts))


def guard_conditions(plan: Plan, guard: Guard) -> list[Index]:
    """The guard as indices over `Call.symbols`, none of which may be negative."""
    frame, sizes = Frame(plan.op, guard), [size_symbol(position).index for position in range(len(guard.multiples))]
    zeros = [size % multiple for size, multiple in zip(sizes, guard.multiples, strict=True)]
    for position, (tensor, layout) in enumerate(zip(plan.op.tensors, guard.layouts, strict=True)):
        zeros.append(_phase(position) - (ZERO if layout.phase is None else _phase(layout.phase)))
        for axis, (extent, stride) in enumerate(zip(tensor.shape, frame.strides(position), strict=True)):
            matters = step(extent - 2) * step(product(tensor.shape) - 1)
            actual = Symbol(f"stride{position}_{axis}", -_MOST_STRIDE, _MOST_STRIDE).index
            zeros.append((actual - frame.on_host(stride)) * matters)
    extents = plan.extents
    return [sign * zero for zero in zeros for sign in (1, -1)] + [NARROW - n for n in sizes + extents if guard.narrow]


def _phase(position: int) -> Index:
    return Symbol(f"phase{position}", 0, WIDEST_ACCESS - 1).index


@lru_cache(maxsize=256)
def _innermost_sizes(op: Op) -> frozenset[Symbol]:
    """Sizes whose divisibility decides whether the rows of the largest tensors are aligned."""
    shapes = [[extent for extent in tensor.shape if extent != ONE] for tensor in op.tensors]
    rank = max(map(len, shapes), default=0)
    rows = [shape[-1] for shape in shapes if shape and len(shape) >= min(rank, 2)]
    pitches = [s for t in op.inputs if t.strides != contiguous_strides(t.shape) for s in t.strides]
    return frozenset(leaf for index in rows + pitches for leaf in index.leaves)


def _classify(tensor: Tensor, placement: Placement, symbols: dict[str, int]) -> str:
    shape = [extent.evaluate(symbols) for extent in tensor.shape]
    for name, strides in (("tuned", tensor.strides), ("dense", contiguous_strides(tensor.shape))):
        triples = zip(shape, strides, placement.strides, strict=True)
        if 0 in shape or all(extent == 1 or model.evaluate(symbols) == stride for extent, model, stride in triples):
            return name
    letters = ""
    for extent, stride in zip(tensor.shape, placement.strides, strict=True):
        aligned = stride * tensor.dtype.itemsize % WIDEST_ACCESS == 0
        letters += "0" if extent == ONE else str(stride) if stride in (0, 1) else "a" if aligned else "s"
    return letters


class Frame:
    """An op's sizes and strides as a guard knows them: a size that is a multiple of 16 becomes `16 * size_by16`."""

    def __init__(self, op: Op, guard: Guard) -> None:
        self.op, self.guard = op, guard
        self.limit = NARROW if guard.narrow else None
        self._definitions: dict[Symbol, Index] = {}
        self.sizes: dict[Symbol, Index] = {}
        for position, multiple in enumerate(guard.multiples):
            name = size_symbol(position).name
            self.sizes[size_symbol(position)] = self._multiple(name, multiple, 0, self.limit or MAX_SIZE)

    def _multiple(self, name: str, multiple: int, lo: int, hi: int) -> Index:
        symbol = Symbol(f"{name}_by{multiple}" if multiple > 1 else name, lo // multiple, hi // multiple)
        if multiple > 1:
            self._definitions[symbol] = Symbol(name, lo, hi).index // multiple
        return symbol.index * multiple

    def sized(self, index: Index) -> Index:
        return index.substitute(self.sizes)

    def on_host(self, index: Index) -> Index:
        """A sized index in terms of `Call.symbols`."""
        return index.substitute(self._definitions)

    def strides(self, position: int) -> tuple[Index, ...]:
        tensor, kind = self.op.tensors[position], self.guard.layouts[position].strides
        if kind in ("tuned", "dense"):
            return tensor.strides if kind == "tuned" else contiguous_strides(tensor.shape)
        multiples = {"a": WIDEST_ACCESS // tensor.dtype.itemsize, "s": 1}
        return tuple(
            self._multiple(f"stride{position}_{axis}", multiples[letter], -_MOST_STRIDE, _MOST_STRIDE)
            if letter in multiples
            else const(int(letter))
            for axis, letter in enumerate(kind)
        )

    def phase(self, position: int) -> Index:
        """Elements from a 16-byte boundary to the tensor's first."""
        leader, itemsize = self.guard.layouts[position].phase, self.op.tensors[position].dtype.itemsize
        return ZERO if leader is None else _phase(leader) // itemsize
