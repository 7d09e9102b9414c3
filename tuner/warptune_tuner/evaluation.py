"""What the tuning loop sees of an evaluator. `evaluators/` holds the two implementations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from warptune_compiler.core.targets import Target
from warptune_compiler.executable import Program
from warptune_compiler.graph.op import Op, Sizes
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.nvrtc import Resources

from .deadline import Check, carry_on

Outcome = Literal["ok", "wrong", "compile_error", "timeout", "fault"]
Evidence = Literal["measured", "estimated"]


@dataclass(frozen=True)
class Task:
    """One op at one size combination. `document` is the clean spec that `op` was parsed from."""

    document: Mapping[str, Any]
    op: Op
    sizes: Sizes


@dataclass(frozen=True)
class Environment:
    """What a result was obtained with. An estimate has no GPU and no driver."""

    gpu: str | None
    driver: str | None
    compiler: str


@dataclass(frozen=True)
class Build:
    """A schedule, generated and compiled for the target. Nothing has run yet."""

    schedule: Schedule
    outcome: Outcome  # ok, compile_error or timeout
    detail: str = ""
    source_hash: str = ""  # empty unless code was generated
    resources: tuple[Resources, ...] = ()  # one for each launch
    program: Program | None = None
    cubin: bytes = b""
    too_slow: bool = False  # generating or compiling passed its time limit


@dataclass(frozen=True)
class Verdict:
    """What checking, and on a GPU timing, a build gave."""

    outcome: Outcome
    detail: str = ""  # why it is not ok
    time_us: float | None = None  # the median; None unless it passed the gate and was measured
    spread_us: float | None = None  # the interquartile range of the samples
    samples: int = 0
    checked: tuple[str, ...] = ()  # in words, the sizes at which it was checked


class Session(Protocol):
    """Evaluates candidates for one task. A bad candidate is an outcome, never an exception.

    `build` may be called at any time; the other methods from one thread at a time. They raise `DeviceError` only when
    no candidate could be evaluated, and `MachineError` if that may pass: a full disk, say, or a missing compiler.
    """

    def prepare(self) -> None:
        """Before the first trial: raise `DeviceError` if no candidate could be checked."""

    def build(self, schedule: Schedule) -> Future[Build]:
        """Start generating and compiling in the background. Keep `Evaluator.parallelism` of these in flight."""

    def drop_builds(self) -> None:
        """Give up the builds in flight, so that they do not delay later ones."""

    def screen(self, build: Build) -> Verdict:
        """Measuring: gate it on one data set, then time it briefly, and more briefly if it clearly loses.

        Estimating: run nothing, and give the build's own outcome. A failed build always gives its own outcome.
        """

    def confirm(self, builds: Sequence[Build]) -> list[Verdict]:
        """The whole gate for each build, which any schedule must pass before it is stored as best.

        Measuring: those that pass are then timed afresh, interleaved. Estimating: this emulates, which takes about a
        second, so give it one would-be winner at a time.
        """

    def copy_us(self, least_bytes: int) -> float | None:
        """The time of a copy that reads and writes this many bytes in all; None when estimating."""

    def close(self) -> None:
        """Drop the builds and free the task's memory."""


class Evaluator(Protocol):
    """Owns child processes, which take seconds to start: keep one for a worker's life. One session at a time."""

    @property
    def target(self) -> Target: ...

    @property
    def evidence(self) -> Evidence: ...

    @property
    def environment(self) -> Environment: ...

    @property
    def parallelism(self) -> int: ...

    def check_fits(self, task: Task) -> None:
        """Raise `DeviceError`, with the sizes, if the task is too big for the device's memory."""

    def open(self, task: Task, check: Check = carry_on) -> Session:
        """Cheap: data and the reference are prepared on first need. `check` can end any of the session's waits."""

    def close(self) -> None:
        """End the child processes. They start again if the evaluator is used again."""
