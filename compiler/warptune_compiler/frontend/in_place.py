"""Writes as statements: which ones a program may make, and what they leave in its inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..core.dtypes import DType
from ..graph.op import contiguous_strides
from ..language import views
from ..language.build import TermBuilder
from ..language.elementwise import apply, cast
from ..language.faults import Fault, in_field, quote
from ..language.puts import assigned, put
from ..language.terms import Operand, ReshapeTerm, Term
from .aliases import Array, Storage, Update, can_write_through, steps_between

_ALWAYS_VIEWS = frozenset(
    {"transpose", "permute", "swapaxes", "moveaxis", "movedim", "expand_dims", "unsqueeze", "squeeze", "detach"}
    | {"view", "view_as", "unflatten", "split", "chunk", "unbind", "narrow"}
)


def input_arrays(build: TermBuilder, inputs: Iterable[Term], updates: Collection[str]) -> dict[str, Array]:
    arrays = {}
    for position, (tensor, term) in enumerate(zip(build.inputs, inputs, strict=True)):
        dense, listed = tensor.strides == contiguous_strides(tensor.shape), tensor.name in updates
        if listed and not dense:
            with in_field(f"layouts.{tensor.name}"):
                _check_distinct(build, position)
        arrays[tensor.name] = Array(term, Storage(tensor.name, position if listed else None, dense))
    return arrays


def last_values(inputs: Iterable[Array]) -> dict[int, Term]:
    """Of the inputs that are listed under `updates`, by position."""
    values = {}
    for storage in (array.storage for array in inputs):
        if storage.position is not None:
            if storage.content is None:
                hint = f"write {storage.input}[:] = ...; a plain = only gives the name a new value"
                with in_field("updates"):
                    raise Fault(f"the program never writes to {quote(storage.input)}", hint)
            values[storage.position] = storage.content
    return values


def _check_distinct(build: TermBuilder, position: int) -> None:
    tensor = build.inputs[position]
    for numbers in zip(*map(build.values, tensor.shape + tensor.strides), strict=True):
        shape, strides = numbers[: len(tensor.shape)], numbers[len(tensor.shape) :]
        reach = 0
        for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)) if all(shape) else ():
            if extent > 1 and stride <= reach:
                message = f"{quote(tensor.name)} is updated, but its elements may share memory under these strides"
                raise Fault(message, "make each stride longer than the reach of the shorter ones")
            reach += (extent - 1) * stride


def is_sure_view(function: str, source: Array) -> bool:
    """Whether both libraries give a view here. A reshape copies what is not contiguous."""
    is_dense = source.storage.contiguous and all(isinstance(step, ReshapeTerm) for step in source.path)
    return function in _ALWAYS_VIEWS or (function in ("reshape", "reshape_as", "ravel") and is_dense)


def as_target(array: Array, root: Array | None) -> Array:
    """Views that are spelled out left of the = lead to the memory of their `root`: a write to a copy would be lost."""
    if root and root.storage is array.storage and root.surely_shared:
        return replace(array, surely_shared=all(map(can_write_through, array.path)))
    return array


def mask_in(items: Sequence[object]) -> Term | None:
    return items[0] if len(items) == 1 and isinstance(items[0], Term) and items[0].dtype is DType.BOOL else None


def masked(build: TermBuilder, x: Term, mask: Term, value: Operand, op: str | None = None) -> Term:
    """`x` after `x[mask] = value`, or with an `op` after the likes of `x[mask] += value`."""
    mask, rank = build.tensor(mask), len(mask.shape)
    message = f"the mask {build.describe(mask)} does not match the first axes of {build.describe(x)}"
    if rank > len(x.shape) or mask.shape != x.shape[:rank]:
        raise Fault(message, "broadcast it, or write x[:] = where(mask, value, x)")
    if isinstance(value, Term) and len(value.shape) > len(x.shape) - rank:
        message = f"how many elements a mask selects depends on the data, so it cannot take {build.describe(value)}"
        raise Fault(message, "write x[:] = where(mask, value, x)")
    new = assigned(build, x, value if op is None else updated_value(build, x, op, value))
    chosen = views.subscript(build, mask, [..., *[None] * (len(x.shape) - rank)])
    return cast(build, apply(build, "where", chosen, *(cast(build, v, x.dtype.compute) for v in (new, x))), x.dtype)


def updated_value(build: TermBuilder, old: Term, op: str, value: Operand) -> Term:
    """The right side of `old += value` and its kin, which as in NumPy may narrow the result but keep its kind."""
    new = build.tensor(apply(build, op, old, value))
    if (new.dtype.is_float, new.dtype.is_integer) != (old.dtype.is_float, old.dtype.is_integer):
        message = f"this update would turn {build.describe(old)} into {build.describe(new)}"
        raise Fault(message, "write it as a plain assignment, with a cast if you want one")
    return new


def check_writable(array: Array) -> None:
    storage = array.storage
    if storage.input and storage.position is None:
        hint = f"add updates: [{storage.input}] to change it in place, or write to a copy: y = {storage.input}.copy()"
        raise Fault(f"this writes to the input {quote(storage.input)}, which is not listed under updates", hint)
    if not all(map(can_write_through, array.path)):
        raise Fault("cannot write through a broadcast or a change of type", "write to the tensor itself, or to a copy")
    if storage.input and not array.surely_shared:
        message = f"this may be a copy of {quote(storage.input)} and not a view, as the layout or the library decides"
        raise Fault(message, f"start the target with {storage.input} itself, or make the view with .view(...)")


def write(build: TermBuilder, array: Array, target: Term, value: Operand, name: str, line: int) -> None:
    """Replace `target`, a subscript of the array, in the array's storage. The array must be current."""
    storage, whole = array.storage, array.whole
    storage.content = put(build, whole, target, value)
    storage.writes.append(Update(steps_between(whole, target), name, line))
