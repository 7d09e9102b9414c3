"""Ages as people type them, such as `30d`."""

from __future__ import annotations

import re

from warptune_compiler.core.errors import Problem

from .errors import Refusal

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400}
_UNITS = {spelling: seconds for unit, seconds in _SECONDS.items() for spelling in (unit[0], unit, f"{unit}s")}


def age_seconds(text: str) -> float:
    """A number with no unit is refused, and so is `M`, which may mean months: a wrong guess would delete too much."""
    match = re.fullmatch(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*([A-Za-z]*)\s*", text)
    if match and match[2] != "M" and (match[2].lower() in _UNITS or match[0].strip() == "0"):
        return float(match[1]) * _UNITS.get(match[2].lower(), 0)
    detail = f"an age is a number with a unit of s, m (minutes), h, d or w, such as 30d, not {text[:60]!r}"
    raise Refusal(422, "invalid_request", detail, [Problem("older_than", detail)])
