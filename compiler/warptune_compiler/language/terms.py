"""The kinds of term. `Term` is a closed union: match on it with `assert_never`, and mypy lists where a new kind goes.

Terms are immutable and compare by identity. Make them with a `TermBuilder`, which shares equal ones.
Their shapes hold extents in the form of `extents.py`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from ..core.dtypes import DType
from ..core.folding import Number
from ..core.index import Index
from ..graph.nodes import Shape
from ..graph.op import DynamicSize, Requirement, Tensor


@dataclass(frozen=True, eq=False, repr=False)
class TermFields:
    """A weak term is made of numbers, sizes and host scalars alone. Like a Python number, it never widens a tensor."""

    args: tuple[Term, ...]
    dtype: DType
    shape: Shape
    _: KW_ONLY
    weak: bool = False
    requirements: tuple[Requirement, ...] = ()  # on the dynamic sizes of a call


@dataclass(frozen=True, eq=False, repr=False)
class InputTerm(TermFields):
    position: int


@dataclass(frozen=True, eq=False, repr=False)
class ScalarTerm(TermFields):
    """A host scalar: a weak f64 or i64."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class ConstantTerm(TermFields):
    value: Number


@dataclass(frozen=True, eq=False, repr=False)
class SizeTerm(TermFields):
    """A dynamic size used as a number: a weak i64."""

    extent: Index


@dataclass(frozen=True, eq=False, repr=False)
class ArangeTerm(TermFields):
    start: Index
    step: int
    stop: Index  # as written, for the printer. The shape has the length


@dataclass(frozen=True, eq=False, repr=False)
class CastTerm(TermFields):
    """A cast to the same dtype makes a weak term into a tensor."""


@dataclass(frozen=True, eq=False, repr=False)
class ApplyTerm(TermFields):
    """A scalar function, an elementwise one of the library, or "bitcast". Promotion and broadcasting are implicit."""

    function: str
    operand_type: DType  # what the operands promote to


class Walk(NamedTuple):
    """How a view moves along one axis of its source."""

    start: Index
    step: int
    axis: int | None  # the view's axis that it moves with; None for an integer index


@dataclass(frozen=True, eq=False, repr=False)
class ViewTerm(TermFields):
    """A subscript by slices, integers and None, or else a transpose."""

    walks: tuple[Walk, ...]
    written: tuple[slice | Index, ...] = ()  # a subscript's item for each walk, for the printer


@dataclass(frozen=True, eq=False, repr=False)
class ReshapeTerm(TermFields):
    pass


@dataclass(frozen=True, eq=False, repr=False)
class BroadcastTerm(TermFields):
    """`broadcast_to`. Each axis of the operand has length 1, or equals the result's at every call."""


@dataclass(frozen=True, eq=False, repr=False)
class ConcatTerm(TermFields):
    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class TakeAlongTerm(TermFields):
    """`take_along_axis(*args, axis)`."""

    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class TakeTerm(TermFields):
    """`args[0]`, indexed along each of `axes` by one of the other arguments, which broadcast together."""

    axes: tuple[int, ...]
    front: int  # the axis of the result at which the indices' axes start


@dataclass(frozen=True, eq=False, repr=False)
class ReduceTerm(TermFields):
    """A reduction of the library. It drops the sorted `axes`; `keepdims` is a view on top."""

    kind: str
    axes: tuple[int, ...]
    ddof: float | None = None  # for the kinds that take it


@dataclass(frozen=True, eq=False, repr=False)
class NormaliseTerm(TermFields):
    """A function of the library that reads all along `axes` and keeps the shape, such as softmax."""

    kind: str
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class RowWiseTerm(TermFields):
    """A scan, either half of `topk`, or `bincount`: the kinds of the graph's `RowWise`. k and n are in the shape."""

    kind: str
    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class PutTerm(TermFields):
    """`args[0]` after a write. `args[1]` reads the elements that are replaced, and `args[2]` has their new values.

    The reading is made from `args[0]` by views, reshapes and takes. Only its last take may have indices with axes.
    """

    @property
    def steps(self) -> list[Term]:
        """Those of the reading, from the last to the first."""
        steps = [self.args[1]]
        while steps[-1].args[0] is not self.args[0]:
            steps.append(steps[-1].args[0])
        return steps


Term = (
    InputTerm
    | ScalarTerm
    | ConstantTerm
    | SizeTerm
    | ArangeTerm
    | CastTerm
    | ApplyTerm
    | ViewTerm
    | ReshapeTerm
    | BroadcastTerm
    | ConcatTerm
    | TakeAlongTerm
    | TakeTerm
    | PutTerm
    | ReduceTerm
    | NormaliseTerm
    | RowWiseTerm
)

Extent = Index | int
Operand = Term | Index | Number
"""A tensor, a run-time number, a dynamic size or a constant."""


@dataclass(frozen=True, eq=False)
class Definition:
    """All that a spec says. `TermBuilder.define` makes one."""

    name: str
    inputs: tuple[Tensor, ...]
    sizes: tuple[DynamicSize, ...]
    scalars: Mapping[str, float]  # the default of each: an int for an i64 scalar, and a float for any other
    outputs: Mapping[str, Term]
    fast: bool
    batch_invariant: bool = False
    updates: Mapping[int, Term] = field(default_factory=dict)  # by ascending position, what an input holds in the end

    @property
    def results(self) -> list[Term]:
        return [*self.outputs.values(), *self.updates.values()]

    @property
    def terms(self) -> list[Term]:
        return post_order(self.results)


def post_order(roots: Iterable[Term]) -> list[Term]:
    """The terms that the roots need, operands first. The key depends on this order."""
    done: dict[Term, None] = {}
    stack = [(root, False) for root in roots][::-1]
    while stack:
        term, ready = stack.pop()
        if ready:
            done[term] = None
        elif term not in done:
            stack += [(term, True), *((arg, False) for arg in reversed(term.args))]
    return list(done)
