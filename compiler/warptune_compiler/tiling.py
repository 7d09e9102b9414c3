"""How a stage is laid over threads. Every strategy is a family of these."""

from __future__ import annotations

from dataclasses import dataclass

from .knobs import KnobValues


@dataclass(frozen=True)
class Tiling(KnobValues):
    """A block is `down` x `lanes` threads, and neighbouring lanes take neighbouring vectors.

    Lanes run along a stage's columns, or along its rows if `across`. A thread takes `tiles` steps along the columns and
    `rows` steps along the rows; what a block or cluster covers in that way is a chunk, and a chunk's rows are a band.
    """

    strategy: str  # names the kernel
    across: bool = False
    relayed: bool = False  # accesses pass through shared memory where that widens or coalesces them
    columns: tuple[int, int] = (0, 0)  # how many axes of a pointwise result are the columns, and how many follow them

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
