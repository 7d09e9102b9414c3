"""How much of each 32-byte sector a block or a warp uses, worked out from an access's strides."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

SECTOR = 32


class Digit(NamedTuple):
    """Every `period` points along an axis, the access moves by `stride` bytes, `extent` times over."""

    period: int
    extent: int
    stride: int


@dataclass(frozen=True)
class AccessPattern:
    """How one access moves through memory."""

    rows: Sequence[Digit]
    cols: Sequence[Digit]
    itemsize: int
    family: int  # adjacent elements that the stage takes at each point, this one among them
    start: int  # bytes from an aligned address
    bytes: int  # that it moves in all
    is_store: bool

    def runs_along(self, rows: bool, least: int = 2) -> bool:
        """Whether that many neighbouring rows, or else columns, are neighbours in memory."""
        first = (self.rows if rows else self.cols)[0]
        return first.stride == self.itemsize and first.extent >= least

    def block(self, rows: int, cols: int) -> Coverage:
        """Of a tile of points."""
        steps = [*_steps(self.rows, rows), *_steps(self.cols, cols)]
        return _coverage(self.itemsize * self.family, steps, self.start)

    def request(self, across: bool, lanes: int, down: int, vector: int, width: int) -> Coverage:
        """Of one access by a warp of `down` x `lanes` threads, each of which takes `width` elements of its vector."""
        along, other = (self.rows, self.cols) if across else (self.cols, self.rows)
        steps = [*_steps(along, lanes * vector, vector), *_steps(other, down)]
        return _coverage(self.itemsize * width, steps, self.start, self.itemsize * width)


class Coverage(NamedTuple):
    run: int  # bytes that lie close together
    excess: float  # the bytes of the sectors that they touch, over their own


class _StrideRun(NamedTuple):
    stride: int
    times: int
    onward: int  # bytes to where the next tile starts, or 0 if this one has the whole digit


def _steps(digits: Iterable[Digit], points: int, every: int = 1) -> Iterable[_StrideRun]:
    """The steps of every `every`th point, among the first `points`."""
    for period, extent, stride in digits:
        count, skip = min(extent, -(-points // period)), -(-every // period)
        yield _StrideRun(stride * skip, -(-count // skip), stride * count * (count < extent))


def _coverage(size: int, steps: Iterable[_StrideRun], start: int, least_alignment: int = 1) -> Coverage:
    used = span = size
    alignment = math.gcd(SECTOR, start)
    for stride, count, onward in sorted(steps):
        if count > 1 and stride < span + SECTOR:
            span += stride * (count - 1)
            used = min(used * count, span)
        elif count > 1:
            alignment = math.gcd(alignment, stride)
        alignment = math.gcd(alignment, onward)
    alignment = max(alignment, least_alignment)
    return Coverage(used, (-(-span // alignment) * alignment + SECTOR - alignment) / used)
