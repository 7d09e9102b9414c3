"""Strided views of memory, on a device or the host, and what to do when they overlap."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from warptune_compiler.core.errors import ArgumentError
from warptune_compiler.executable import Call, Placement
from warptune_compiler.graph.op import Op, Sizes

_SOLVER_STEPS = 100_000


class StridedView(NamedTuple):
    address: int  # of the first element
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    itemsize: int

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest byte and the one after the highest. They are equal for an empty view."""
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.itemsize
        for extent, stride in zip(self.shape, self.strides, strict=True):
            reach = (extent - 1) * stride * self.itemsize
            low, high = (low + reach, high) if reach < 0 else (low, high + reach)
        return low, high

    @property
    def steps(self) -> tuple[tuple[int, int], ...]:
        """Extent and stride of each axis that is longer than 1."""
        return tuple(step for step in zip(self.shape, self.strides, strict=True) if step[0] > 1)


def view_of(array: Any) -> StridedView:
    """The view of a NumPy array."""
    address, size = array.__array_interface__["data"][0], array.itemsize
    if array.size and (
        address % size or any(s % size for n, s in zip(array.shape, array.strides, strict=True) if n > 1)
    ):
        raise ArgumentError(f"the array's address and strides {array.strides} must be multiples of {size} bytes")
    return StridedView(address - address % size, array.shape, tuple(stride // size for stride in array.strides), size)


def call_of(sizes: Sizes, views: Sequence[StridedView]) -> Call:
    return Call(tuple(sizes), tuple(Placement(view.address, view.strides) for view in views))


def same_view(a: StridedView, b: StridedView) -> bool:
    """Whether both put the same elements at the same addresses."""
    return a.address == b.address and a.itemsize == b.itemsize and a.steps == b.steps


def may_overlap(a: StridedView, b: StridedView) -> bool:
    """Whether they share a byte. Exact, unless the strides are so tangled that the solver gives up."""
    (a_low, a_high), (b_low, b_high) = a.bounds, b.bounds
    if max(a_low, b_low) >= min(a_high, b_high):
        return False
    if a.address == b.address:
        return True
    import numpy as np

    def outline(view: StridedView) -> Any:
        # NumPy only solves for these addresses; it never reads them. The shift keeps them from being null.
        interface = {
            "data": (view.address - min(a_low, b_low) + 4096, True),
            "shape": tuple(view.shape),
            "strides": tuple(stride * view.itemsize for stride in view.strides),
            "typestr": f"|V{view.itemsize}",
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    return bool(np.may_share_memory(outline(a), outline(b), max_work=_SOLVER_STEPS))  # type: ignore[arg-type]


def overlaps_itself(view: StridedView) -> bool:
    """Whether two of its elements lie at one address."""
    if 0 in view.shape:
        return False
    steps = sorted(((abs(stride), extent) for extent, stride in view.steps), reverse=True)
    for axis, (stride, extent) in enumerate(steps):
        # Two such elements first differ on some axis: compare that axis's first slice with the rest.
        strides, shape = tuple(s for s, _ in steps[axis + 1 :]), tuple(n for _, n in steps[axis + 1 :])
        if may_overlap(
            StridedView(0, shape, strides, 1), StridedView(stride, (extent - 1, *shape), (stride, *strides), 1)
        ):
            return True
    return False


def _check_updated(op: Op, views: Sequence[StridedView | None]) -> None:
    """No temporary can say what an input should hold if two of its elements, or two arguments, are one."""
    for position in op.updates:
        view, name = views[position], op.inputs[position].name
        assert view is not None
        if overlaps_itself(view):
            raise ArgumentError(
                f"input {name} is updated, but has elements that share memory (shape {view.shape}, strides "
                f"{view.strides}); pass an array in which each element has its own"
            )
        for number, other in enumerate(views):
            if number != position and other is not None and may_overlap(view, other):
                role = "input" if number < len(op.inputs) else "out= for"
                raise ArgumentError(
                    f"input {name} is updated, but overlaps {role} {op.tensors[number].name} in memory; "
                    "pass arrays that share no element"
                )


def needs_temporary(
    op: Op, in_place: Collection[tuple[int, int]], inputs: Sequence[StridedView], outputs: Sequence[StridedView | None]
) -> tuple[bool, ...]:
    """For each output, whether it must be computed elsewhere and copied, to act as if all inputs were read first."""
    given = [(position, view) for position, view in enumerate(outputs) if view is not None]
    _check_updated(op, [*inputs, *outputs])
    for position, view in given:
        name = op.outputs[position].name
        if overlaps_itself(view):
            raise ArgumentError(
                f"out= for {name} has elements that share memory (shape {view.shape}, strides {view.strides}); "
                "pass a view in which each element has its own"
            )
        for earlier, other in given:
            if earlier < position and may_overlap(view, other):
                raise ArgumentError(f"out= for {op.outputs[earlier].name} and for {name} overlap in memory")
    return tuple(
        output is not None
        and any(
            may_overlap(output, view) and not ((position, source) in in_place and same_view(output, view))
            for source, view in enumerate(inputs)
        )
        for position, output in enumerate(outputs)
    )
