"""How a stage is laid over threads. Every strategy is a family of these."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tiling:
    """A block is `down` x `lanes` threads, and neighbouring lanes take neighbouring vectors.

    Lanes run along a stage's columns, or along its rows if `across`. A thread takes `tiles` steps along the columns and
    `rows` steps along the rows; what a block or cluster covers in that way is a chunk.
    """

    strategy: str
    lanes: int
    vector: int = 1
    down: int = 1
    tiles: int = 1
    rows: int = 1
    across: bool = False
    hold: str = "none"  # the row is one chunk, kept between sweeps: as its "input", as "computed" values, or "shared"
    cluster: int = 1
    splits: int = 1  # blocks that share a row's chunks, leaving partials to the next launch
    steps: int = 1  # chunks that a block of a pointwise kernel takes in turn
    blocks: int = 0  # long-lived blocks that take the rows in turn
    bind: str = "all"  # kept axes that are spread over blocks: "all", the "outer" one, or "none"
    layout: str = "flat"  # of a pointwise kernel: "flat", or by "rows"
    online: bool = False
    peel: bool = True  # align each row by a run-time shift, rather than narrow its accesses
    prefetch: bool = False  # load broadcast operands with the row, not when they are needed
    ahead: int = 0  # MiB: while it holds its rows, a block starts the rows that far on towards L2
    unroll: int = 0
    evict: str = "none"  # which large accesses leave the caches first: "loads", "stores" or "both"
    min_blocks: int = 0
    overlap: bool = False  # start while the work before it on the stream drains

    @property
    def threads(self) -> int:
        return self.lanes * self.down

    @property
    def chunk(self) -> int:
        """Columns in a chunk."""
        return self.tiles * self.cluster * (self.down if self.across else self.lanes * self.vector)

    @property
    def band(self) -> int:
        """Rows in a chunk."""
        return self.rows * (self.lanes * self.vector if self.across else self.down)
