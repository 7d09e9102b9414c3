"""The knobs that strategies share. Validation, the search, a schedule's description and the docs all read them here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from .core.targets import MIB, Target
from .loops.ir import WARP

MOST_THREADS = 1024
MOST_LISTED = 64  # a knob with more values than this is searched in steps

KnobValue = bool | int | str
Knobs = dict[str, KnobValue]


@dataclass(frozen=True)
class Workload:
    """Enough about a kernel to say whether a knob can matter to it."""

    target: Target
    bytes: int  # that the kernel reads and writes
    launches: int  # of the whole schedule


@dataclass(frozen=True)
class Knob:
    """One choice in a kernel's schedule."""

    name: str
    values: Sequence[KnobValue]  # the first is `plain`
    meaning: str  # for the docs
    required: bool = False  # a schedule may not leave it out
    omitted: KnobValue | None = None  # its neutral value, where that is not the plain one
    # Values whose worth only a timing can tell, the most promising first. No default or estimate has one.
    measured_only: tuple[KnobValue, ...] = ()
    matters: Callable[[Workload], bool] = lambda workload: True  # the search varies it only where this holds
    partner: str | None = None  # a boolean knob that the search switches on whenever this one is
    words: Callable[[Any], str] | None = None  # a sentence for a value other than the plain one

    @property
    def plain(self) -> KnobValue:
        """What the compiler's own schedules say, unless their strategy chooses otherwise."""
        return self.values[0]

    @property
    def neutral(self) -> KnobValue:
        """What a schedule that leaves the knob out means. It never changes, so stored schedules keep their code."""
        return self.plain if self.omitted is None else self.omitted

    @property
    def listing(self) -> str:
        """Its values, for a message or the docs."""
        if isinstance(self.values, range):
            return f"{self.values[0]} to {self.values[-1]:,}"
        if len(self.values) > 12:
            return ", ".join(map(str, [*self.values[:8], "...", self.values[-1]]))
        return ", ".join(str(value).lower() for value in self.values)

    def allows(self, value: object) -> bool:
        return type(value) is type(self.plain) and value in self.values

    def moves(self, value: KnobValue) -> list[KnobValue]:
        """The values to try after this one, best first. Any value can be reached by such moves."""
        if len(self.values) > MOST_LISTED:
            count = int(value)
            # Options already have counts a factor of two apart, so steps of about a sixth come first.
            steps = sorted(powers_of_two(count), key=lambda step: abs(math.log(6 * step / count)))
            return [other for step in steps for other in (count + step, count - step) if other in self.values]
        here = self.values.index(value)
        return sorted((v for v in self.values if v != value), key=lambda v: abs(self.values.index(v) - here))


def powers_of_two(last: int, first: int = 1) -> tuple[int, ...]:
    return tuple(1 << bit for bit in range(first.bit_length() - 1, last.bit_length()))


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def _knob(values: Sequence[KnobValue], meaning: str, **more: Any) -> Any:
    knob = Knob("", values, meaning, **more)
    return field(default=knob.neutral, metadata={"knob": knob})


_FLAG = (False, True)


@dataclass(frozen=True, kw_only=True)
class KnobValues:
    """A value for every shared knob. Each field declares its knob, and lowering reads it from a `Tiling`."""

    lanes: int = _knob(
        (*powers_of_two(16), *range(WARP, MOST_THREADS + 1, WARP)),
        "threads that take neighbouring vectors",
        required=True,
    )
    down: int = _knob(powers_of_two(MOST_THREADS), "a block is `down` x `lanes` threads, up to 1,024 in all")
    vector: int = _knob(
        powers_of_two(16), "elements in a thread's vector; no access is wider than 16 bytes", required=True
    )
    tiles: int = _knob(range(1, 51), "steps along the columns that a thread loads before it waits")
    rows: int = _knob(powers_of_two(16), "steps along the rows that a thread loads before it waits")
    steps: int = _knob(powers_of_two(16), "chunks that a pointwise block takes in turn")
    layout: str = _knob(("flat", "rows"), "whether a pointwise kernel numbers its elements flat, or by row and column")
    hold: str = _knob(
        ("none", "input", "computed", "shared"),
        "between sweeps, keep nothing; the inputs in registers, in their own type; computed values in registers; "
        "or the inputs in shared memory",
    )
    cluster: int = _knob(
        powers_of_two(16),
        "blocks that share a row within one launch",
        words="A cluster of {} blocks shares each reduction through distributed shared memory.".format,
    )
    splits: int = _knob(
        range(1, 65537),
        "blocks that share a row and leave partials to the next launch",
        words="{:,} blocks share each reduction, and the next launch combines their partials.".format,
    )
    blocks: int = _knob(range(1, 65537), "long-lived blocks or clusters, which take the rows in turn", required=True)
    bind: str = _knob(("all", "outer", "none"), "which kept axes are bound to blocks; a loop covers the others")
    online: bool = _knob(
        _FLAG,
        "save a sweep by an online softmax or Welford's method",
        words=lambda _: "An online softmax or Welford's method saves a sweep.",
    )
    peel: bool = _knob((True, False), "align each misaligned row by a shift, or else narrow its accesses")
    prefetch: bool = _knob(
        _FLAG, "load broadcast operands, such as a norm's weights, with the row rather than when they are needed"
    )
    unroll: int = _knob(
        (0, 8, 32, 128, 512),
        "the unroller's budget, in stores",
        words="Serial loops are unrolled up to {} stores.".format,
    )
    min_blocks: int = _knob(
        range(17),
        "caps registers so that an SM holds this many blocks",
        words=lambda blocks: f"Registers are capped so that an SM holds {count_of(blocks, 'block')}.",
    )
    evict: str = _knob(
        ("none", "loads", "stores", "both"),
        "which large accesses are marked to leave the caches first",
        measured_only=("stores",),
        words=lambda which: f"Large {which.replace('both', 'loads and stores')} are marked to leave the caches first.",
    )
    ahead: int = _knob(
        (0, *powers_of_two(16)),
        "while it holds its rows, a block prefetches the rows this many MiB further on into L2",
        measured_only=(2, 8, 1, 4, 16),
        matters=lambda work: work.target.prefetches and work.bytes >= 32 * MIB,  # twice the longest distance
        words="The rows {} MiB further on are prefetched into L2.".format,
    )
    overlap: bool = _knob(
        _FLAG,
        "the kernel's first launch starts while the work before it on the stream drains",
        measured_only=(True,),
        matters=lambda work: work.target.overlaps_launches,
        words=lambda _: "It starts while the work before it on the stream drains.",
    )
    # The first release had no knobs for the next three and always did them, so that is what their absence means.
    release: bool = _knob(
        _FLAG,
        "the kernel's last launch lets the work after it start as soon as its own blocks have",
        omitted=True,
        measured_only=(True,),
        matters=lambda work: work.target.overlaps_launches,
        partner="overlap",  # the timer runs the op after itself, so without it this could win only by noise
        words=lambda _: "It lets the work after it start early.",
    )
    chain: bool = _knob(
        _FLAG,
        "a launch that continues the kernel, as by combining partials, is released by the one before and overlaps it",
        omitted=True,
        measured_only=(True,),
        matters=lambda work: work.target.overlaps_launches and work.launches > 1,
        words=lambda _: "Any further launches of it overlap one another.",
    )
    reverse: bool = _knob(
        _FLAG,
        "a launch over a tensor that the launch before also used runs its blocks in the opposite order, "
        "to meet first what is still in L2",
        omitted=True,
        measured_only=(True,),
        matters=lambda work: work.launches > 1,
        words=lambda _: "After a launch over the same tensor, its blocks run in the opposite order.",
    )


KNOBS: dict[str, Knob] = {each.name: replace(each.metadata["knob"], name=each.name) for each in fields(KnobValues)}
