"""The one exception tree. It lives in the lowest part so that every part can raise from it."""

from __future__ import annotations

from dataclasses import dataclass


class WarptuneError(Exception):
    """Base of every error that warptune raises for a cause the user can act on."""


@dataclass(frozen=True)
class Problem:
    """One fault in a spec. `line` and `column` count from 1, within the program when `field` is "program"."""

    field: str
    message: str
    line: int | None = None
    column: int | None = None


class SpecError(WarptuneError):
    """A spec that cannot be read. `str()` is the full report; `errors` has the places."""

    def __init__(self, message: str, errors: tuple[Problem, ...] = ()) -> None:
        super().__init__(message)
        self.errors = errors or (Problem("spec", message),)


class ScheduleError(WarptuneError):
    """A schedule or target that is malformed, or not legal for this op."""


class ArgumentError(WarptuneError):
    """A call whose arguments do not fit the spec."""


class DeviceError(WarptuneError):
    """The GPU, its driver or a compiler is missing, unusable or reported a failure."""


class ServiceError(WarptuneError):
    """The service could not be reached or refused the request."""


class JobError(WarptuneError):
    """A tuning job failed or was cancelled."""


class NotTunedError(WarptuneError):
    """No stored result meets the request."""


class CompilerBug(Exception):
    """A broken invariant inside the compiler: never the user's fault."""
