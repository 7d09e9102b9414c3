"""A search's budget, trials and winner. The JSON forms are stored, so they are versioned."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, get_args

from warptune_compiler.core.errors import ArgumentError, ScheduleError
from warptune_compiler.graph.op import Sizes
from warptune_compiler.scheduling.schedule import Schedule

from .evaluation import Evidence, Outcome

FORMAT = 1
DEFAULT_TRIALS = 60
MAX_TRIALS = 5000

SamplerName = Literal["gp", "tpe", "random"]
Origin = Literal["default", "warm", "start", "search"]
Stop = Literal["trials", "seconds", "limit", "stalled", "exhausted"]


@dataclass(frozen=True)
class Budget:
    """The budget of one size combination, and how to spend it."""

    trials: int | None = None  # None: `DEFAULT_TRIALS`, or up to `MAX_TRIALS` when `seconds` is given
    seconds: float | None = None
    seed: int = 0
    sampler: SamplerName = "gp"
    early_stop: bool = True

    def __post_init__(self) -> None:
        if self.trials is not None and not 1 <= self.trials <= MAX_TRIALS:
            raise ArgumentError(f"trials is {self.trials}; it must be from 1 to {MAX_TRIALS:,}")
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise ArgumentError(f"seconds is {self.seconds}; it must be a positive number")
        if self.sampler not in get_args(SamplerName):
            raise ArgumentError(f"unknown sampler {self.sampler!r}; choose from {', '.join(get_args(SamplerName))}")

    @property
    def trial_limit(self) -> int:
        return self.trials or (MAX_TRIALS if self.seconds else DEFAULT_TRIALS)

    @property
    def stream(self) -> str:
        """Names the sequence of proposals. A search with the same one can go on where another ended."""
        return f"{self.sampler}:{self.seed}"


@dataclass(frozen=True)
class KernelUse:
    """What one launch of a compiled candidate takes from the GPU."""

    blocks: int
    threads: int
    registers: int  # of a thread
    shared_bytes: int  # of a block
    local_bytes: int  # of a thread: stack and spills
    occupancy: float  # resident threads over the most that an SM holds


@dataclass(frozen=True)
class Trial:
    """One distinct candidate. An `ok` trial has `time_us` or `estimate_us`, never both; any other has `error`."""

    sizes: Sizes
    schedule: Schedule
    outcome: Outcome
    source_hash: str
    generator: str
    time_us: float | None = None
    estimate_us: float | None = None
    error: str | None = None
    origin: Origin = "search"
    kernel: int = 0  # the kernel of the plan that this trial varied
    stream: str = ""  # `Budget.stream`
    reused: bool = False  # the figure was taken from an earlier job
    seconds: float = 0.0  # of the budget that had been spent at its end
    kernels: tuple[KernelUse, ...] = ()

    @property
    def cost_us(self) -> float:
        """What the search minimises."""
        return _cost(self.time_us, self.estimate_us) if self.outcome == "ok" else math.inf

    @property
    def strategy(self) -> str:
        return strategies(self.schedule)

    def to_json(self) -> dict[str, Any]:
        return _to_json(self)

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Trial:
        return Trial(**_arguments(Trial, data))


@dataclass(frozen=True)
class Winner:
    """The winner for one op, target and size combination, with its evidence."""

    op: str
    target: str
    sizes: Sizes
    schedule: Schedule
    evidence: Evidence
    generator: str
    source_hash: str
    time_us: float | None = None  # the median of the final round; None unless measured
    estimate_us: float | None = None  # the cost model's; None unless estimated
    spread_us: float | None = None  # of the final round's samples
    default_us: float | None = None  # measured or estimated as the winner is; None if the default failed
    copy_us: float | None = None  # a copy of `least_bytes`, likewise
    least_bytes: int = 0
    device: str | None = None
    driver: str | None = None
    compiler: str | None = None
    checked: tuple[str, ...] = ()  # in words, the sizes at which the gate checked it
    kernels: tuple[KernelUse, ...] = ()
    structure: str = ""  # shared by ops that differ only in extents, dtypes and elementwise work
    extents: tuple[int, ...] = ()  # of every tensor, to find the nearest op of a structure
    rival_hash: str | None = None  # `source_hash` of the stored best that the final round was held against
    trials: int = 0
    seconds: float = 0.0
    stop: Stop = "trials"

    @property
    def cost_us(self) -> float:
        return _cost(self.time_us, self.estimate_us)

    @property
    def strategy(self) -> str:
        return strategies(self.schedule)

    def to_json(self) -> dict[str, Any]:
        return _to_json(self)

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Winner:
        return Winner(**_arguments(Winner, data))


def strategies(schedule: Schedule) -> str:
    return " + ".join(kernel.strategy for kernel in schedule.kernels) or "none"


def _cost(time_us: float | None, estimate_us: float | None) -> float:
    return next((value for value in (time_us, estimate_us) if value is not None), math.inf)


def _to_json(record: Trial | Winner) -> dict[str, Any]:
    data = {field.name: getattr(record, field.name) for field in fields(record)}
    data = {name: list(value) if isinstance(value, tuple) else value for name, value in data.items()}
    kernels = [asdict(use) for use in record.kernels]
    return {"format": FORMAT, **data, "schedule": record.schedule.to_json(), "kernels": kernels}


def _arguments(kind: type[Trial | Winner], data: Mapping[str, Any]) -> dict[str, Any]:
    if data.get("format") != FORMAT:
        raise ScheduleError(f"record format {data.get('format')!r} is unknown; this release reads {FORMAT}")
    known = {field.name: data[field.name] for field in fields(kind) if field.name in data}
    known = {name: tuple(value) if isinstance(value, list) else value for name, value in known.items()}
    kernels = tuple(KernelUse(**use) for use in data.get("kernels", ()))
    return {**known, "schedule": Schedule.from_json(data["schedule"]), "kernels": kernels}
