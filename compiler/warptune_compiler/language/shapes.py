"""Broadcasting, filling, padding, splitting and their kin. All but `broadcast_to` are made of the terms of `views`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..core.dtypes import BOOL, I64, DType
from ..core.index import ONE, ZERO, Index, as_index
from . import extents, views
from .build import Needs, TermBuilder
from .elementwise import apply, cast, plain
from .faults import Fault
from .graph_builder import replaced
from .limits import MAX_NODES, MAX_RANK, check_limit
from .terms import BroadcastTerm, Extent, Operand, Term

_MOST_PARTS = MAX_NODES // 10


def broadcast_to(build: TermBuilder, value: Operand, dimensions: Sequence[Extent]) -> Term:
    """A dimension of -1 keeps the tensor's own, as in PyTorch."""
    x = build.tensor(value)
    check_limit(len(dimensions), MAX_RANK, "a tensor has rank {}")
    shape = [build.extent(dimension, "a dimension") for dimension in dimensions]
    message = f"cannot broadcast {build.describe(x)} to {build.show_shape(tuple(shape))}"
    if len(shape) < len(x.shape):
        raise Fault(message)
    needs: Needs = []
    for axis, own in enumerate(x.shape, len(shape) - len(x.shape)):
        if shape[axis].value == -1:
            shape[axis] = own
        elif own != ONE:
            needs += build.require_equal(own, shape[axis], message, "only an axis of length 1 can stretch")
    for extent in shape:
        needs += build.require(extent, message, "a dimension cannot be negative")
    return x if tuple(shape) == x.shape else build.add(BroadcastTerm((x,), x.dtype, tuple(shape)), needs)


def full(build: TermBuilder, shape: Sequence[Extent], value: Operand, dtype: DType) -> Term:
    return broadcast_to(build, _fill(build, value, dtype), shape)


def _fill(build: TermBuilder, value: Operand, dtype: DType) -> Term:
    """e8m0 has no zero, and a cast would give NaN. Zero bits are what PyTorch fills with, and what a GEMM expects."""
    is_zero_scale = dtype.is_float and dtype.format.is_scale and value == 0
    return cast(build, 2.0**dtype.format.least_exponent if is_zero_scale else value, dtype)


def sliced(build: TermBuilder, x: Term, axis: int, part: slice) -> Term:
    """`x[part]` along one axis."""
    return views.subscript(build, x, [*[slice(None)] * build.axis(axis, len(x.shape)), part])


def narrow(build: TermBuilder, x: Term, axis: int, start: Extent, length: Extent) -> Term:
    """Unlike a slice it is never clamped: a call at which it does not fit is refused."""
    along = build.axis(axis, len(x.shape))
    first, count = extents.wrap(build.extent(start, "a start"), x.shape[along]), build.extent(length, "a length")
    part = sliced(build, x, along, slice(plain(first) or None, plain(first + count)))
    if extents.is_polynomial(part.shape[along] - count) and part.shape[along] != count:
        raise Fault(
            f"axis {along} of {build.describe(x)} has no {build.show(count)} elements from {build.show(first)} on"
        )
    return broadcast_to(build, part, replaced(x.shape, along, count))


def pad(build: TermBuilder, x: Term, widths: Sequence[tuple[Extent, Extent]], value: Operand = 0) -> Term:
    """`widths` has a (before, after) for each axis, first axis first. A negative constant crops, as in PyTorch."""
    if len(widths) != len(x.shape):
        raise Fault(
            f"{build.describe(x)} needs a (before, after) for each of its {len(x.shape)} axes, not {len(widths)}"
        )
    fill = _fill(build, value, x.dtype)
    if fill.shape:
        raise Fault(f"the value to pad with must be one number, not {build.describe(fill)}")
    for axis, pair in enumerate(widths):
        before, after = (build.extent(width, "a width of pad") for width in pair)
        front, back = (max(-(width.value or 0), 0) for width in (before, after))
        if front or back:
            x = narrow(build, x, axis, front, x.shape[axis] - front - back)
        first, last = (
            [] if width == ZERO else [broadcast_to(build, fill, replaced(x.shape, axis, width))]
            for width in (before + front, after + back)
        )
        x = views.concatenate(build, [*first, x, *last], axis)
    return x


def split_at(build: TermBuilder, x: Term, positions: Sequence[Extent], axis: int) -> tuple[Term, ...]:
    """The slices between these positions."""
    check_limit(len(positions) + 1, _MOST_PARTS, "a tensor is split into {} parts")
    return tuple(sliced(build, x, axis, slice(a, b)) for a, b in itertools.pairwise([None, *positions, None]))


def split(build: TermBuilder, x: Term, lengths: Sequence[Extent], axis: int) -> tuple[Term, ...]:
    """Parts of these lengths, which must fill the axis."""
    along = build.axis(axis, len(x.shape))
    sizes = [build.extent(length, "the length of a part") for length in lengths]
    ends = list(itertools.accumulate(sizes, initial=ZERO))
    if not sizes or any(min(build.values(size)) < 0 for size in sizes):
        raise Fault("a split needs one length or more, and none can be negative")
    message = f"parts of {build.show_shape(tuple(sizes))} do not add up to axis {along} of {build.describe(x)}"
    build.require_equal(ends[-1], x.shape[along], message)
    parts = split_at(build, x, [plain(end) for end in ends[1:-1]], along)
    return tuple(broadcast_to(build, part, replaced(x.shape, along, n)) for part, n in zip(parts, sizes, strict=True))


def split_evenly(build: TermBuilder, x: Term, count: int, axis: int) -> tuple[Term, ...]:
    """NumPy's `split` into so many parts, all of one length."""
    along = build.axis(axis, len(x.shape))
    return split(build, x, [extents.quotient(x.shape[along], ONE * _count(build, count))] * count, along)


def split_by(build: TermBuilder, x: Term, length: Extent, axis: int) -> tuple[Term, ...]:
    """PyTorch's `split` into parts of one length, of which the last may be shorter."""
    total, size = x.shape[build.axis(axis, len(x.shape))], build.extent(length, "the length of a part")
    if max(build.values(size)) < 1 or not extents.natural(size):
        raise Fault(f"the length of a part must be positive, not {build.show(size)}")
    count = extents.quotient(total, size).value
    if count is None:
        message = f"the number of parts of {build.describe(x)} would depend on its sizes"
        raise Fault(message, "list their lengths, or use chunk(x, count, axis)")
    rest = total - size * count
    return split(build, x, [size] * _count(build, count, 0) + [rest] * (rest != ZERO or count == 0), axis)


def chunk(build: TermBuilder, x: Term, count: int, axis: int = 0) -> tuple[Term, ...]:
    """PyTorch's: each part but the last has `ceil(n / count)` elements, so a short axis gives fewer parts.

    A dynamic axis always gives `count`, and a call at which the last would have a negative length is refused.
    """
    along = build.axis(axis, len(x.shape))
    total = x.shape[along]
    size = extents.quotient(total + (_count(build, count) - 1), ONE * count)
    if total.value:
        return split_by(build, x, size, along)
    rest = total - size * (count - 1)
    build.require(rest, f"{build.describe(x)} is too short for {count} chunks")
    return split(build, x, [size] * (count - 1) + [rest], along)


def unbind(build: TermBuilder, x: Term, axis: int = 0) -> tuple[Term, ...]:
    along = build.axis(axis, len(x.shape))
    if (count := x.shape[along].value) is None:
        raise Fault(f"the number of parts of {build.describe(x)} would depend on its sizes", "index it, as in x[0]")
    return tuple(views.subscript(build, x, [*[slice(None)] * along, k]) for k in range(_count(build, count, 0)))


def flip(build: TermBuilder, x: Term, axis: int | tuple[int, ...] | None = None) -> Term:
    rank = len(x.shape)
    axes = range(rank) if axis is None else build.axes(axis, rank)
    return views.subscript(build, x, [slice(None, None, -1 if k in axes else 1) for k in range(rank)])


def roll(build: TermBuilder, x: Term, shift: Operand, axis: int | None = None) -> Term:
    """A constant or a size moves two slices. A shift that is known only at run time gathers."""
    if axis is None:
        return views.reshape(build, roll(build, views.reshape(build, x, (-1,)), shift, 0), x.shape)
    along = build.axis(axis, len(x.shape))
    length = x.shape[along]
    if build.dtype_of(shift).is_float or (isinstance(shift, Term) and shift.shape):
        raise Fault(f"a shift must be one integer, not {build.describe(shift)}")
    cut = apply(
        build, "mod", apply(build, "sub", 0, cast(build, shift, I64) if isinstance(shift, Term) else shift), length
    )
    if not isinstance(cut, Index | int):
        positions = apply(build, "mod", apply(build, "add", views.arange(build, length), cut), length)
        return index_select(build, x, along, positions)
    if as_index(cut) == ZERO:
        return x
    front, back = split_at(build, x, [cut], along)
    return broadcast_to(build, views.concatenate(build, [back, front], along), x.shape)


def gather(build: TermBuilder, x: Term, axis: int, index: Operand) -> Term:
    """PyTorch's: the result has the index's shape. Nothing broadcasts, and the other axes of `x` may be longer."""
    positions = build.tensor(index)
    if len(positions.shape) != len(x.shape):
        message = f"gather needs equal ranks, got {build.describe(x)} and {build.describe(positions)}"
        raise Fault(message, "add an axis to the indices, as in index[:, None]")
    along = build.axis(axis, len(x.shape))
    for k, extent in enumerate(positions.shape):
        if k != along and extent != x.shape[k]:
            x = narrow(build, x, k, 0, extent)
    return views.take_along_axis(build, x, positions, along)


def take(build: TermBuilder, x: Term, index: views.IndexItem, axis: int | None = None) -> Term:
    if axis is None:
        x, axis = views.reshape(build, x, (-1,)), 0
    if not isinstance(index, tuple):
        build.dtype_of(index)
    return views.subscript(build, x, [*[slice(None)] * build.axis(axis, len(x.shape)), index])


def index_select(build: TermBuilder, x: Term, axis: int, index: Operand) -> Term:
    positions = build.tensor(index)
    if len(positions.shape) > 1:
        raise Fault(f"index_select takes a vector of indices, not {build.describe(positions)}", "write x[:, index]")
    return take(build, x, views.reshape(build, positions, positions.shape or (1,)), build.axis(axis, len(x.shape)))


def repeat_interleave(build: TermBuilder, x: Term, count: Extent, axis: int | None = None) -> Term:
    """Each element so many times in a row, as NumPy's `repeat`."""
    if axis is None:
        x, axis = views.reshape(build, x, (-1,)), 0
    along = build.axis(axis, len(x.shape))
    return _repeated(build, x, count, along, along + 1)


def tile(build: TermBuilder, x: Term, counts: Sequence[Extent]) -> Term:
    """The whole tensor so many times along each of the last axes, as PyTorch's `repeat`."""
    x = views.expand_dims(build, x, tuple(range(len(counts) - len(x.shape))))
    for axis, count in enumerate(counts, len(x.shape) - len(counts)):
        x = _repeated(build, x, count, axis, axis)
    return x


def _repeated(build: TermBuilder, x: Term, count: Extent, axis: int, new: int) -> Term:
    """Stretch a new axis to `count`, and merge it with its neighbour `axis`."""
    times = build.extent(count, "a number of repeats")
    if times == ONE:
        return x
    if min(build.values(times)) < 0:
        raise Fault(f"a number of repeats cannot be negative, as {build.show(times)} is")
    raised = views.expand_dims(build, x, new)
    stretched = broadcast_to(build, raised, replaced(raised.shape, new, times))
    return views.reshape(build, stretched, replaced(x.shape, axis, x.shape[axis] * times))


def move_axis(build: TermBuilder, x: Term, source: int | tuple[int, ...], target: int | tuple[int, ...]) -> Term:
    rank = len(x.shape)
    sources, targets = build.axes(source, rank), build.axes(target, rank)
    if len(sources) != len(targets):
        raise Fault(f"{len(sources)} axes cannot move to {len(targets)} places")
    moved, rest = dict(zip(targets, sources, strict=True)), (axis for axis in range(rank) if axis not in sources)
    return views.transpose(build, x, tuple(moved[axis] if axis in moved else next(rest) for axis in range(rank)))


def triangle(build: TermBuilder, x: Term, diagonal: Operand, lower: bool) -> Term:
    """`tril` or `triu`."""
    if len(x.shape) < 2:
        raise Fault(f"a triangle needs two axes, and {build.describe(x)} has {len(x.shape)}")
    if build.dtype_of(diagonal).is_float:
        raise Fault(f"a diagonal must be an integer, not {build.describe(diagonal)}")
    rows, columns = (views.arange(build, extent) for extent in x.shape[-2:])
    edge: Operand = views.expand_dims(build, rows, 1)
    edge = edge if diagonal == 0 else apply(build, "add", edge, diagonal)
    return build.tensor(apply(build, "where", apply(build, "le" if lower else "ge", columns, edge), x, False))


def diff(build: TermBuilder, x: Term, order: int = 1, axis: int = -1) -> Term:
    for _ in range(_count(build, order, 0)):
        later, earlier = sliced(build, x, axis, slice(1, None)), sliced(build, x, axis, slice(None, -1))
        x = build.tensor(apply(build, "ne" if x.dtype is BOOL else "sub", later, earlier))
    return x


def outer(build: TermBuilder, x: Term, y: Operand) -> Operand:
    column = views.expand_dims(build, views.reshape(build, x, (-1,)), 1)
    return apply(build, "mul", column, views.reshape(build, build.tensor(y), (-1,)))


def one_hot(build: TermBuilder, index: Term, classes: Extent, dtype: DType = I64) -> Term:
    """An index out of range gives a row of zeros."""
    if not index.dtype.is_integer:
        raise Fault(f"one_hot takes integers, not {index.dtype}", "cast them, as in i64(index)")
    if min(build.values(count := build.extent(classes, "the number of classes"))) < 0:
        raise Fault("one_hot needs the number of classes, since a shape cannot depend on the data")
    return cast(build, apply(build, "eq", views.expand_dims(build, index, -1), views.arange(build, count)), dtype)


def _count(build: TermBuilder, value: object, least: int = 1) -> int:
    count = build.integer(value, "a count")
    if count < least:
        raise Fault(f"a count must be at least {least}, not {build.describe(count)}")
    check_limit(count, _MOST_PARTS, "a count is {}")
    return count
