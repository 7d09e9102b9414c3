"""What a comparison found."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

_CHUNK = 2**20  # elements at a time, to keep the f64 temporaries small


@dataclass(repr=False)
class ComparisonReport:
    """The sides are "kernel", "function" and, when PyTorch is timed, "torch.compile"."""

    name: str
    errors: dict[str, dict[str, float]] = field(default_factory=dict)  # by side, then by output
    times_us: dict[str, float] = field(default_factory=dict)  # medians, by side. Empty if nothing was timed
    spreads_us: dict[str, float] = field(default_factory=dict)  # interquartile ranges
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        outputs, ours = list(self.errors["kernel"]), self.times_us.get("kernel")
        rows = [
            [self.name, *(f"error of {name}" for name in outputs), *(["time", "over the kernel's"] if ours else [])]
        ]
        for side, errors in self.errors.items():
            row = [side, *(f"{errors[name]:.2e}" if name in errors else "-" for name in outputs)]
            if ours and (time := self.times_us.get(side)):
                row += [f"{time:.2f} us ± {self.spreads_us[side]:.2f}", f"{time / ours:.2f}x"]
            rows.append(row + ["-"] * (len(rows[0]) - len(row)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *self.notes])


@np.errstate(all="ignore")
def error_of(found: np.ndarray, reference: np.ndarray) -> float:
    """The largest difference over the largest finite reference value. For integers, the share that differ.

    A NaN or an infinity must be matched, or the error is infinite.
    """
    found, reference = found.reshape(-1), reference.reshape(-1)
    if reference.dtype.kind in "iub":
        return float(np.mean(found != reference)) if reference.size else 0.0
    distance = scale = 0.0
    for start in range(0, reference.size, _CHUNK):
        a, b = (array[start : start + _CHUNK].astype(np.float64) for array in (found, reference))
        gaps = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
        distance = max(distance, math.inf if np.isnan(gaps).any() else float(gaps.max()))
        scale = max(scale, float(np.abs(b).max(initial=0, where=np.isfinite(b))))
    return distance / scale if scale else distance
