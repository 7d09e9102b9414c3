"""Profiles for requests. Each size combination is counted in a child process, under the compiler's time limit."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from warptune import wire
from warptune_compiler.core.errors import SpecError, WarptuneError
from warptune_compiler.core.targets import Target
from warptune_compiler.frontend import parse_spec
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime import profile_report

from .bounded import bounded
from .errors import Refusal
from .specs import Submitted

MAX_WAITING = 8
KEPT = 256

Figures = dict[str, Any]

_counting = threading.Lock()  # one at a time, which leaves a child process for long specs
_waiting = threading.Semaphore(MAX_WAITING)
_kept: dict[tuple[str, Target], Figures] = {}  # oldest first


def profile_spec(spec: Submitted, target: Target, results: Sequence[wire.ResultReply]) -> wire.ProfileReply:
    """With the results' schedules, and the default at sizes that have none."""
    give_up = time.monotonic() + wire.PROFILE_SECONDS
    entries = [figures(spec.document, target, results, sizes, give_up) for sizes in spec.combinations]
    return wire.ProfileReply.model_validate(profile_report.summary(spec.key, spec.name, target, entries))


def kept_figures(
    document: Mapping[str, Any], target: Target, results: Sequence[wire.ResultReply], sizes: Sequence[int]
) -> Figures | None:
    return _kept.get((_question(document, results, sizes), target))


def figures(
    document: Mapping[str, Any],
    target: Target,
    results: Sequence[wire.ResultReply],
    sizes: Sequence[int],
    give_up: float | None = None,
) -> Figures:
    """For one size combination. Counting does not start after `give_up`, a time on the monotonic clock."""
    key = _question(document, results, sizes), target
    if found := _kept.get(key):
        return found
    if not _waiting.acquire(blocking=False):
        raise Refusal(429, "too_many_profiles", f"{MAX_WAITING} profiles are being counted", retry_after=5)
    try:
        patience = wire.PROFILE_SECONDS if give_up is None else give_up - time.monotonic()
        if patience <= 0 or not _counting.acquire(timeout=patience):
            detail = f"counting took over {wire.PROFILE_SECONDS} s. The sizes that were done are kept, so ask again"
            raise Refusal(429, "profile_unfinished", detail, retry_after=1)
        try:
            found = _kept[key] = _kept.get(key) or _counted(*key)
            if len(_kept) > KEPT:
                del _kept[next(iter(_kept))]
            return found
        finally:
            _counting.release()
    finally:
        _waiting.release()


def _question(document: Mapping[str, Any], results: Sequence[wire.ResultReply], sizes: Sequence[int]) -> str:
    return json.dumps([document, [(result.size_values, result.schedule) for result in results], sizes])


def _counted(question: str, target: Target) -> Figures:
    try:
        return bounded("counting what the kernels do", _count, question, target, apart=True)
    except (Refusal, SpecError):
        raise
    except WarptuneError as error:
        raise Refusal(422, "cannot_profile", f"the kernels cannot be counted: {error}") from None


def _count(question: str, target: Target) -> Figures:
    document, stored, sizes = json.loads(question)
    tuned = {tuple(values): Schedule.from_json(schedule) for values, schedule in stored}
    return profile_report.figures_at(parse_spec(document).op, target, tuned, tuple(sizes))
