"""GPU models, as far as schedules and the cost model care."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass

from .errors import ScheduleError

KIB, MIB, GIB = 2**10, 2**20, 2**30


@dataclass(frozen=True)
class Target:
    name: str
    arch: int  # compute capability: 90 is sm_90
    sm_count: int
    threads_per_sm: int
    blocks_per_sm: int
    shared_per_sm: int
    shared_per_block: int  # with the opt-in
    l2_bytes: int
    memory_bytes: int
    bandwidth_gbps: int  # the vendor's peak
    clock_mhz: int
    max_cluster: int  # 1 where there are no clusters
    registers_per_sm: int = 65536

    @property
    def overlaps_launches(self) -> bool:
        return self.arch >= 90

    @property
    def prefetches(self) -> bool:
        """Whether one instruction can bring a whole run of memory to L2."""
        return self.arch >= 90


DEFAULT_TARGET = "h100-sxm"

TARGETS = {
    target.name: target
    for target in (
        Target("h100-sxm", 90, 132, 2048, 32, 228 * KIB, 227 * KIB, 50 * MIB, 80 * GIB, 3350, 1980, 16),
        Target("h200", 90, 132, 2048, 32, 228 * KIB, 227 * KIB, 60 * MIB, 140 * GIB, 4800, 1980, 16),
        Target("a100-80gb", 80, 108, 2048, 32, 164 * KIB, 163 * KIB, 40 * MIB, 80 * GIB, 2039, 1410, 1),
        Target("l4", 89, 58, 1536, 24, 100 * KIB, 99 * KIB, 48 * MIB, 24 * GIB, 300, 2040, 1),
        Target("rtx-4090", 89, 128, 1536, 24, 100 * KIB, 99 * KIB, 72 * MIB, 24 * GIB, 1008, 2520, 1),
        Target("b200", 100, 148, 2048, 32, 228 * KIB, 227 * KIB, 126 * MIB, 180 * GIB, 7700, 1965, 16),
    )
}

_DEVICE_NAMES = {"h100-80gb-hbm3": "h100-sxm", "a100-sxm4-80gb": "a100-80gb"}


def target_name(device_name: str) -> str:
    """The target for the name that the driver gives a GPU. An unknown model gets a name of its own."""
    words = [word for word in re.findall(r"[a-z0-9]+", device_name.lower()) if word not in ("nvidia", "geforce")]
    name = "-".join(words) or "gpu"
    return _DEVICE_NAMES.get(name, name)


def get_target(name: str) -> Target:
    if name not in TARGETS:
        typed = name.lower()[:100]
        close = [known for known in TARGETS if typed and typed in known]
        close = close or difflib.get_close_matches(typed, TARGETS, 1, 0.5)
        hint = f"did you mean {close[0]}? " if close else ""
        raise ScheduleError(f"unknown target {name[:100]!r}; {hint}the built-in ones are {', '.join(TARGETS)}")
    return TARGETS[name]
