"""What a strategy must say about itself. Each file in `strategies/` implements this once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Generic, TypeVar, cast

from ..knobs import KNOBS, Knob, Knobs, count_of
from ..lowering.launch import LaunchBuilder
from ..lowering.memory import Memory
from ..planning.stages import Stage
from ..tiling import Tiling
from .facts import StageFacts
from .outline import Outline

Kind = TypeVar("Kind", bound=Stage)
"""The kind of stage that a strategy's `applies` accepts, and that its other methods therefore get."""

COMMON_KNOBS = ("vector", "evict", "min_blocks", "overlap", "release", "reverse")

# Ranks: the strategy with the lowest whose start is legal is the default. A specialist may go below BEST.
BEST = 0
RUNNER_UP = 10
WORTH_A_TRY = 20


def shared_knobs(names: str) -> tuple[Knob, ...]:
    return tuple(KNOBS[name] for name in names.split())


class Strategy(ABC, Generic[Kind]):
    """A family of tilings, and the code that they lower to.

    Methods that take a `Stage` decide what is legal and what is generated, and never depend on a tuned size.
    Methods that take `StageFacts` only guide the search, so they may change without touching a stored schedule.
    """

    name: str
    default_for: str  # for the docs
    how: str  # likewise
    follows_tree = False  # it can keep the fixed order of a batch-invariant sum
    own_knobs: tuple[Knob, ...]  # besides `COMMON_KNOBS`
    fixed: Mapping[str, Any] = MappingProxyType({})  # fields of the tiling that no knob sets

    @cached_property
    def knobs(self) -> dict[str, Knob]:
        return {knob.name: knob for knob in self.own_knobs} | {name: KNOBS[name] for name in COMMON_KNOBS}

    @cached_property
    def plain(self) -> Knobs:
        return {name: knob.plain for name, knob in self.knobs.items()}

    @cached_property
    def counts(self) -> list[Knob]:
        """The knobs that take a range, which a guess worked out from large sizes can overshoot."""
        return [knob for knob in self.knobs.values() if isinstance(knob.values, range)]

    @abstractmethod
    def applies(self, stage: Stage) -> bool:
        """Whether it can run this kind of stage at all."""

    def tiling(self, stage: Kind, knobs: Mapping[str, Any]) -> Tiling:
        """A strategy with knobs that no other has translates them here."""
        tiling = Tiling(self.name, **knobs, **self.fixed)
        cols = stage.col.extent.value
        if cols is not None and tiling.hold != "none":  # no empty tiles
            tiling = replace(tiling, tiles=min(tiling.tiles, -(-cols * tiling.tiles // tiling.chunk) or 1))
        return tiling

    def objection(self, stage: Kind, t: Tiling) -> str | None:
        """Why it cannot run this tiling, if it cannot. `legality` has the rules that hold for all strategies."""
        return None

    def shared_bytes(self, stage: Kind, t: Tiling) -> int:
        """An upper bound on a block's shared memory."""
        return 0

    @abstractmethod
    def lower(self, memory: Memory, stage: Kind, t: Tiling) -> list[LaunchBuilder]:
        """Its launches, in order."""

    @abstractmethod
    def words(self, stage: Kind, t: Tiling) -> list[str]:
        """Sentences on how it divides the work. Knobs that have words of their own add them afterwards."""

    @abstractmethod
    def rank(self, facts: StageFacts) -> int | None:
        """How well it suits a stage to which it applies, lowest first. None keeps it out of the search."""

    @abstractmethod
    def start(self, facts: StageFacts) -> Knobs:
        """Its best guess. Here and in `options`, a knob that is left out is plain, and an illegal guess is dropped."""

    def first_tiling(self, facts: StageFacts) -> Tiling:
        """That of its start, which may not be legal."""
        return self.tiling(cast(Kind, facts.stage), self.plain | self.start(facts))

    @abstractmethod
    def options(self, facts: StageFacts) -> Iterator[Knobs]:
        """Settings worth searching, with no measured-only value. Their bounds are judgements, not measurements."""

    def start_for_any_length(self, facts: StageFacts) -> Knobs | None:
        """A start that holds no row, if this is the strategy to fall back on when a call's rows are too long."""
        return None

    @abstractmethod
    def outline(self, facts: StageFacts, t: Tiling) -> list[Outline]:
        """The statistics of each launch that `lower` would make, for the cost model."""


def vectors_in_words(t: Tiling) -> str:
    return f"{count_of(t.tiles * t.rows, 'vector')} of {t.vector}"
