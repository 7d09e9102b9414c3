"""Everything about a GPU call's arguments but their addresses: checked once, and then recognised by its key."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.graph.op import Op, Sizes
from warptune_runtime import driver
from warptune_runtime.views import StridedView

from .arguments import Shape, check_dtype, check_shapes, check_writable, label, written_arrays
from .arrays import library_of
from .arrays.library import ArrayFacts, Hook, Library
from .route import Route

Overlaps = tuple[int, ...]
"""For each written array whose span of memory meets another argument's: their positions, and the distance between."""


@dataclass(slots=True)
class CallLayout:
    library: Library
    device: int
    sizes: Sizes
    shapes: list[Shape]  # of the outputs
    views: list[StridedView | None]  # by position in `Op.tensors`, at the first call's addresses; None for a new output
    # By position in the call's arrays: two meet if `low < first address - second address < high`.
    pairs: list[tuple[int, int, int, int]]
    current_stream: Callable[[], int]
    before: Hook | None
    after: Hook | None
    routes: dict[Overlaps, Route] = field(default_factory=dict)

    def views_at(self, addresses: Sequence[int]) -> list[StridedView | None]:
        remaining = iter(addresses)
        return [view and view._replace(address=next(remaining)) for view in self.views]


def contiguous(address: int, shape: Shape, itemsize: int) -> StridedView:
    return StridedView(address, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), itemsize)


def check_layout(op: Op, inputs: Sequence[Any], outputs: Sequence[Any], stream: int | None) -> CallLayout:
    arrays = {i: array for i, array in enumerate([*inputs, *outputs]) if i < len(inputs) or array is not None}
    facts = {position: _describe(op, position, array, stream) for position, array in arrays.items()}
    library = library_of(next(iter(arrays.values()), None))
    for position, array in arrays.items():
        if (other := library_of(array)) is not library:
            raise ArgumentError(
                f"{label(op, min(arrays))} is {library.noun}, but {label(op, position)} is {other.noun}; "
                "give all as one kind (from_dlpack converts with no copy)"
            )
    sizes, shapes = check_shapes(op, [facts[i].shape if i in facts else None for i in range(len(op.tensors))])
    device = _common_device(op, facts)
    views = [_view(op, i, facts[i]) if i in facts else None for i in range(len(op.tensors))]
    allocates = len(arrays) < len(op.tensors)
    written = written_arrays(op, list(arrays))
    before, after = library.hooks(device, list(arrays.values()), list(facts.values()), written, allocates)
    return CallLayout(
        library=library,
        device=device,
        sizes=sizes,
        shapes=shapes,
        views=views,
        pairs=_pairs([view for view in views if view], written),
        current_stream=library.current_stream(device, list(facts.values())),
        before=before,
        after=after,
    )


def _describe(op: Op, position: int, array: Any, stream: int | None) -> ArrayFacts:
    try:
        facts = library_of(array).describe(array, stream)
    except ArgumentError as error:
        raise ArgumentError(f"{label(op, position)} {error}") from None
    check_dtype(op, position, facts.dtype)
    check_writable(op, position, facts.writable)
    return facts


def _common_device(op: Op, facts: dict[int, ArrayFacts]) -> int:
    placed = [(position, fact.device) for position, fact in facts.items() if fact.device is not None]
    if not placed:
        return driver.current_device() or 0
    first, device = placed[0]
    for position, other in placed:
        if other != device:
            raise ArgumentError(
                f"{label(op, position)} must be on device {device}, like {label(op, first)}, but is on device {other}"
            )
    return device


def _view(op: Op, position: int, facts: ArrayFacts) -> StridedView:
    itemsize = op.tensors[position].dtype.itemsize
    steps = [stride for extent, stride in zip(facts.shape, facts.strides or (), strict=False) if extent > 1]
    if facts.address % itemsize or any(step % itemsize for step in steps):
        raise ArgumentError(
            f"{label(op, position)} must be aligned to its {itemsize}-byte elements, "
            f"but has address {facts.address:#x} and byte strides {facts.strides}"
        )
    if facts.strides is None:
        return contiguous(facts.address, facts.shape, itemsize)
    return StridedView(facts.address, facts.shape, tuple(stride // itemsize for stride in facts.strides), itemsize)


def _pairs(views: Sequence[StridedView], written: Sequence[int]) -> list[tuple[int, int, int, int]]:
    spans = {i: view._replace(address=0).bounds for i, view in enumerate(views) if 0 not in view.shape}
    pairs = [(i, j) for i in spans for j in spans if i > j and (i in written or j in written)]
    return [(i, j, spans[j][0] - spans[i][1], spans[j][1] - spans[i][0]) for i, j in pairs]
