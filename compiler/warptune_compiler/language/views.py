"""Indexing, reshaping, joining and gathering."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType

from ..core.dtypes import DType
from ..core.index import ONE, ZERO, Index, const
from ..graph.nodes import Shape
from . import extents
from .build import Needs, TermBuilder
from .elementwise import cast, common_type
from .faults import Fault
from .limits import MAX_ELEMENTS, MAX_RANK, check_limit
from .terms import ArangeTerm, ConcatTerm, Extent, Operand, ReshapeTerm, TakeAlongTerm, TakeTerm, Term, ViewTerm, Walk

IndexItem = slice | Extent | Term | tuple[Operand, ...] | EllipsisType | None
"""What can stand between the commas of a subscript. A tuple is a list of positions."""


def _view(build: TermBuilder, view: ViewTerm, needs: Needs) -> Term:
    (x,) = view.args
    if view.shape == x.shape and all(walk == (ZERO, 1, axis) for axis, walk in enumerate(view.walks)):
        return x
    return build.add(view, needs)


def place(build: TermBuilder, x: Term, shape: Shape, axes: Sequence[int]) -> Term:
    """A view in which axis `k` of `x` is `axes[k]`: a transpose, or a reduction's `keepdims`."""
    return _view(build, ViewTerm((x,), x.dtype, shape, tuple(Walk(ZERO, 1, axis) for axis in axes)), [])


def subscript(build: TermBuilder, x: Term, items: Sequence[IndexItem]) -> Term:
    """`x[*items]`, by NumPy's rules."""
    used = sum(item is not None and item is not ... for item in items)
    if used > len(x.shape):
        raise Fault(f"{used} indices are too many for {build.describe(x)}")
    if items.count(...) > 1:
        raise Fault("an index can hold only one ...")
    check_limit(items.count(None), MAX_RANK, "a tensor has rank {} or more")
    items = [_index_list(build, item) if isinstance(item, tuple) else item for item in items]
    advanced = [k for k, item in enumerate(items) if isinstance(item, Term | Index | int)]
    shape: list[Index] = []
    walks: list[Walk] = []
    written: list[slice | Index] = []
    needs: Needs = []
    indices: dict[int, Term] = {}
    front = 0
    for position, item in enumerate(items if ... in items else [*items, ...]):
        if advanced and position == advanced[0] and advanced[-1] - position < len(advanced):
            front = len(shape)
        parts: Sequence[IndexItem] = [slice(None)] * (len(x.shape) - used) if item is ... else [item]
        for part in parts:
            if part is None:
                shape.append(ONE)
                continue
            extent = x.shape[len(walks)]
            if isinstance(part, Term):
                indices[len(shape)], part = _index_tensor(build, part), slice(None)
            if isinstance(part, slice):
                written.append(bounds := _checked_slice(build, part))
                start, step, length = extents.sliced(extent, bounds)
                walks.append(Walk(start, step, len(shape)))
                shape.append(length)
            else:
                written.append(given := build.extent(part, "an index"))
                walks.append(Walk(_position(build, extent, given, needs), 0, None))
    result = _view(build, ViewTerm((x,), x.dtype, tuple(shape), tuple(walks), tuple(written)), needs)
    return _take(build, result, indices, front) if indices else result


def _checked_slice(build: TermBuilder, part: slice) -> slice:
    def clamped(value: object) -> object:
        return max(min(value, 2 * MAX_ELEMENTS), -2 * MAX_ELEMENTS) if type(value) is int else value

    for bound in (part.start, part.stop):
        if isinstance(bound, Term) and bound.dtype.is_integer:
            message = f"a slice bound must be an integer or a size, not {build.describe(bound)}"
            raise Fault(message, "for a start that is known only at run time, index with start + arange(length)")
    start, stop = (None if b is None else build.extent(clamped(b), "a slice bound") for b in (part.start, part.stop))
    stride = 1 if part.step is None else build.integer(clamped(part.step), "a slice step")
    if stride == 0:
        raise Fault("a slice step cannot be 0")
    return slice(start, stop, stride)


def _position(build: TermBuilder, extent: Index, given: Index, needs: Needs) -> Index:
    position = extents.wrap(given, extent)
    message = f"index {build.show(given)} is out of range for an axis of length {build.show(extent)}"
    needs += build.require(position, message) + build.require(extent - 1 - position, message)
    return position


def _index_list(build: TermBuilder, items: tuple[Operand, ...]) -> Term:
    return stack(build, tuple(map(build.lift, items)), 0)


def _index_tensor(build: TermBuilder, value: Operand) -> Term:
    index = build.tensor(value)
    if index.dtype is DType.BOOL:
        raise Fault("a mask as an index gives a shape that depends on the data", "use where(mask, x, 0)")
    if index.dtype.is_float:
        raise Fault(f"an index must hold integers, not {index.dtype}", "cast it, as in i64(index)")
    return index


def _take(build: TermBuilder, x: Term, indices: dict[int, Term], front: int) -> Term:
    needs: Needs = []
    rest = [extent for axis, extent in enumerate(x.shape) if axis not in indices]
    shape = (*rest[:front], *build.broadcast(list(indices.values()), needs), *rest[front:])
    return build.add(TakeTerm((x, *indices.values()), x.dtype, shape, tuple(indices), front), needs)


def take_along_axis(build: TermBuilder, value: Operand, indices: Operand, axis: int | None) -> Term:
    x, index = build.tensor(value), _index_tensor(build, indices)
    if axis is None:
        x, axis = reshape(build, x, (-1,)), 0
    if len(x.shape) != len(index.shape):
        message = f"take_along_axis needs equal ranks, got {build.describe(x)} and {build.describe(index)}"
        raise Fault(message, "add an axis to the indices, as in index[:, None]")
    along = build.axis(axis, len(x.shape))
    needs: Needs = []
    shape = build.broadcast([x, index], needs, skip=along)
    return build.add(TakeAlongTerm((x, index), x.dtype, shape, along), needs)


def reshape(build: TermBuilder, x: Term, dimensions: Sequence[Extent]) -> Term:
    """One dimension may be -1."""
    check_limit(len(dimensions), MAX_RANK, "a tensor has rank {}")
    shape = [build.extent(dimension, "a dimension") for dimension in dimensions]
    key = x.shape, tuple(shape)
    if key not in build.reshapes:
        build.reshapes[key] = _reshaped(build, x, shape)
    result, needs = build.reshapes[key]
    return x if result == x.shape else build.add(ReshapeTerm((x,), x.dtype, result), needs)


def _reshaped(build: TermBuilder, x: Term, shape: list[Index]) -> tuple[Shape, Needs]:
    message = f"cannot reshape {build.describe(x)} to {build.show_shape(tuple(shape))}"
    total, free = extents.numel(x.shape), const(-1)
    needs = [need for extent in shape if extent != free for need in build.require(extent, message)]
    if free in shape:
        known = extents.numel([extent for extent in shape if extent != free])
        if shape.count(free) > 1 or known == ZERO:
            raise Fault(message, "-1 must be the only unknown dimension, and the others cannot be 0")
        shape[shape.index(free)] = extents.quotient(total, known)
    needs += build.require_equal(total, extents.numel(shape), message)
    if not total.is_constant:
        build.count_size_expression(total)
    return tuple(shape), needs


def flatten(build: TermBuilder, x: Term, start: int, end: int) -> Term:
    first, last = (build.axis(axis, max(len(x.shape), 1)) for axis in (start, end))
    if first > last:
        raise Fault(f"cannot flatten from axis {first} back to axis {last}")
    return reshape(build, x, (*x.shape[:first], extents.numel(x.shape[first : last + 1]), *x.shape[last + 1 :]))


def transpose(build: TermBuilder, x: Term, order: tuple[int, ...] | None) -> Term:
    rank = len(x.shape)
    axes = tuple(reversed(range(rank))) if order is None else build.axes(order, rank)
    if len(axes) != rank:
        raise Fault(f"the order must list all {rank} axes of {build.describe(x)}, not {len(axes)}")
    return place(build, x, tuple(x.shape[axis] for axis in axes), [axes.index(axis) for axis in range(rank)])


def swapped(build: TermBuilder, x: Term, a: int, b: int) -> tuple[int, ...]:
    """The order of the axes of `x`, with two exchanged."""
    order = list(range(len(x.shape)))
    first, second = build.axis(a, len(order)), build.axis(b, len(order))
    order[first], order[second] = second, first
    return tuple(order)


def expand_dims(build: TermBuilder, x: Term, axis: int | tuple[int, ...]) -> Term:
    rank = len(x.shape) + (len(axis) if isinstance(axis, tuple) else 1)
    check_limit(rank, MAX_RANK, "a tensor has rank {}")
    new = build.axes(axis, rank)
    return subscript(build, x, [None if k in new else slice(None) for k in range(rank)])


def squeeze(build: TermBuilder, x: Term, axis: int | tuple[int, ...] | None) -> Term:
    rank = len(x.shape)
    if axis is None and not all(extent.is_constant for extent in x.shape):
        raise Fault(f"the rank of a squeezed {build.describe(x)} would depend on its sizes", "name the axis")
    axes = [k for k in range(rank) if x.shape[k] == ONE] if axis is None else build.axes(axis, rank)
    if any(x.shape[k] != ONE for k in axes):
        raise Fault(f"cannot squeeze an axis of {build.describe(x)} whose length is not 1")
    return subscript(build, x, [0 if k in axes else slice(None) for k in range(rank)])


def _parts(build: TermBuilder, values: Sequence[Operand]) -> list[Term]:
    """The tensors to join, in their common type."""
    if not isinstance(values, tuple | list) or not values:
        raise Fault(f"expected a list of tensors, got {build.describe(values)}", "write concatenate([a, b], axis)")
    dtypes = {build.dtype_of(value) for value in values}
    stored = len(dtypes) == 1 and all(dtype.row.storage_only for dtype in dtypes)
    dtype = dtypes.pop() if stored else common_type(build, values)
    return [cast(build, value, dtype) for value in values]


def concatenate(build: TermBuilder, values: Sequence[Operand], axis: int | None) -> Term:
    parts = _parts(build, values)
    if axis is None:
        parts, axis = [reshape(build, part, (-1,)) for part in parts], 0
    first = parts[0]
    along, shape = build.axis(axis, len(first.shape)), list(first.shape)
    needs: Needs = []
    for part in parts[1:]:
        if part.shape != first.shape:
            message = f"cannot join {build.describe(first)} and {build.describe(part)} along axis {along}"
            if len(part.shape) != len(shape):
                raise Fault(message)
            for k, extent in enumerate(part.shape):
                shape[k] = shape[k] if k == along else build.unify(shape[k], extent, needs, message)
        shape[along] = extents.checked(shape[along] + part.shape[along])
    if len(parts) == 1:
        return first
    return build.add(ConcatTerm(tuple(parts), first.dtype, tuple(shape), along), needs)


def stack(build: TermBuilder, values: Sequence[Operand], axis: int) -> Term:
    parts = _parts(build, values)
    other = next((part for part in parts if len(part.shape) != len(parts[0].shape)), None)
    if other is not None:
        raise Fault(f"cannot stack {build.describe(parts[0])} and {build.describe(other)}")
    along = build.axis(axis, len(parts[0].shape) + 1)
    raised = {part: expand_dims(build, part, along) for part in dict.fromkeys(parts)}
    return concatenate(build, tuple(raised[part] for part in parts), along)


def arange(build: TermBuilder, start: Extent, stop: Extent | None = None, step: int = 1) -> Term:
    if stop is None:
        start, stop = 0, start
    first, last = build.extent(start, "a bound of arange"), build.extent(stop, "a bound of arange")
    stride = build.integer(step, "the step of arange")
    if stride == 0:
        raise Fault("the step of arange cannot be 0")
    for bound in (first, last, const(stride)):
        check_limit(max(abs(value) for value in build.values(bound)), 2**62, "an argument of arange reaches {}")
    length = extents.count(last - first if stride > 0 else first - last, abs(stride))
    return build.add(ArangeTerm((), DType.I64, (length,), first, stride, last))
