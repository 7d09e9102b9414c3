"""Candidates as rows of numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

ABSENT = ...
"""The value of a knob in a candidate that lacks it."""

MAX_LEVELS = 64  # beyond this, the words of a knob share columns


class CandidateTable:
    """`codes[row, column]` is the position of a candidate's value in `levels[names[column]]`."""

    def __init__(self, candidates: Sequence[Mapping[str, Any]]) -> None:
        self.names = list(dict.fromkeys(name for candidate in candidates for name in candidate))
        self.levels: dict[str, dict[Any, int]] = {name: {} for name in self.names}
        self.codes = np.empty((len(candidates), len(self.names)), np.int32, order="F")
        for column, (name, levels) in enumerate(self.levels.items()):
            self.codes[:, column] = [levels.setdefault(c.get(name, ABSENT), len(levels)) for c in candidates]

    def having(self, name: str, values: Sequence[Any]) -> NDArray[np.bool_]:
        """The rows whose knob has one of these values."""
        levels = self.levels[name]
        wanted = np.zeros(len(levels), bool)
        wanted[[levels[value] for value in values if value in levels]] = True
        return wanted[self.codes[:, self.names.index(name)]]

    def differences(self, row: int) -> NDArray[np.intp]:
        """In how many knobs each candidate differs from this one."""
        return (self.codes != self.codes[row]).sum(axis=1)

    def features(self) -> list[NDArray[np.float32]]:
        """Blocks of columns, within each of which two candidates are at most 1 apart."""
        return [
            block.astype(np.float32)[self.codes[:, column]]
            for column, levels in enumerate(self.levels.values())
            for block in _describe(list(levels))
            if np.ptp(block, axis=0).any()
        ]


def _describe(values: list[Any]) -> Iterator[NDArray[Any]]:
    """Blocks with a row for each value of one knob."""
    numeric = np.array([isinstance(value, Real) and math.isfinite(value) for value in values])
    if len(values) > 2 and numeric.sum() > 1:
        numbers = np.array([float(value) for value, is_number in zip(values, numeric, strict=True) if is_number])
        scaled = np.log2(numbers if numbers.min() > 0 else numbers - numbers.min() + 1)
        size = np.full(len(values), 0.5)
        size[numeric] = (scaled - scaled.min()) / (np.ptp(scaled) or 1)
        yield size[:, None]
        # Hardware likes powers of two, which a smooth function of the size cannot say.
        round_number = np.ones(len(values))
        round_number[numeric] = np.frexp(numbers)[0] <= 0.5
        yield round_number[:, None]
        if numeric.all():
            return
    if len(values) == 2:
        yield np.array([[0.0], [1.0]])
    else:
        yield np.eye(MAX_LEVELS)[np.arange(len(values)) % MAX_LEVELS, : len(values)] * math.sqrt(0.5)
