"""Between coordinates and row-major positions."""

from __future__ import annotations

from collections.abc import Sequence

from .index import ONE, ZERO, Index, product


def flatten(coords: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The row-major position of `coords`."""
    flat = ZERO
    for coord, extent in zip(coords, shape, strict=True):
        flat = flat * extent + coord
    return flat


def unflatten(flat: Index, shape: Sequence[Index]) -> tuple[Index, ...]:
    """The coordinates of a row-major position that lies inside `shape`."""
    coords, above, outermost = [], ZERO, True
    for axis, extent in enumerate(shape):
        if outermost and extent == ONE:
            coords.append(ZERO)
            continue
        quotient = flat // product(shape[axis + 1 :])
        coords.append(quotient - above * extent)
        above, outermost = quotient, False
    return tuple(coords)
