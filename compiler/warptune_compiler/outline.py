"""What a schedule would launch, worked out without lowering it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Outline:
    """One launch, for the cost model. These are the schedule's own claims, not measurements."""

    strategy: str
    blocks: int
    threads: int
    cluster: int
    shared_bytes: int
    registers: int  # a guess; the ptxas log has the truth
    read_bytes: int  # in the first pass over each tensor
    reread_bytes: int  # in later passes of the same launch, which a cache may serve
    reuse_bytes: int  # what one block reads before it reads the same data again
    written_bytes: int
    access_bytes: int  # of one thread's typical access to a large tensor
    run_bytes: int  # contiguous bytes that neighbouring threads touch together
    flight_bytes: int  # what a thread loads before it first waits
    trips: int  # times that a thread waits for memory, one after another
    barriers: int  # that a thread passes
    shuffles: int  # that a thread runs
    instructions: int  # rough arithmetic instructions of one thread
    utilisation: float  # share of the threads' slots that hold real elements
    exchanged_bytes: int = 0  # of partials, that a block receives through shared memory each time its threads meet
    evicts: bool = False  # its large accesses are marked to leave the caches first
    overlaps: bool = False  # it starts while the launch before it drains
    prefetches: bool = False  # its rows are already on their way to L2 when it asks for them
