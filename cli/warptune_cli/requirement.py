"""`--require`: which sizes lack the evidence that a script demands."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn

from warptune import Bundle, NotTunedError, Spec, WarptuneWarning

from .options import Evidence
from .output import line, sizes_text

_SHOWN = 20


def shortfalls(
    bundle: Bundle, spec: Spec, target: str, require: Evidence, sizes: Iterable[Sequence[int]] | None = None
) -> list[str]:
    """A line for each of `sizes`, by default the spec's, that falls short as a program would load it.

    A stale result falls short too: its figure is of other code.
    """
    with warnings.catch_warnings(action="ignore", category=WarptuneWarning):
        results = {tuple(result["size_values"]): result for result in bundle.lookup(spec, target).results}
    lines = []
    for values in sorted(set(map(tuple, spec.op.combinations if sizes is None else sizes))):
        if fault := _fault(results.get(values), require):
            at = f" at {sizes_text(spec.op.named(values))}" if values else ""
            lines.append(line(f"{spec.name[:80]} ({spec.key[:12]}) on {target}{at} is {fault}"))
    return lines


def _fault(result: Mapping[str, object] | None, require: Evidence) -> str | None:
    if result is None:
        return "not tuned"
    if require == "measured" and result["evidence"] != "measured":
        return "only estimated"
    return "stale" if result["stale"] else None


def refuse(lines: Sequence[str], require: Evidence, outcome: str = "") -> NoReturn:
    more = [f"and {len(lines) - _SHOWN:,} more"] if len(lines) > _SHOWN else []
    raise NotTunedError("\n  ".join([f"not every size is {require} and current{outcome}:", *lines[:_SHOWN], *more]))
