"""What a program does to memory, counted from a trace of sampled blocks and scaled to the grid. Needs no data."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op

from .emulator.request import SHARED, Request

SECTOR = 32
BANKS = 32
ENTRY = -2  # in place of a tensor: the thread entered the scope that opens on the line in `address`

# Keep in step with Access in emulator/cpp/memory.h.
TRACE = np.dtype(
    [
        *(("site", "u8"), ("address", "i8"), ("block", "u4"), ("time", "u4")),
        *(("launch", "u2"), ("thread", "u2"), ("tensor", "i2"), ("bytes", "u1"), ("is_store", "?")),
    ]
)


@dataclass
class AccessCounts:
    """The loads, or the stores, of one tensor: bytes summed over all blocks."""

    by_width: Counter[int] = field(default_factory=Counter)  # what threads ask for, by the width of the access
    requested: float = 0  # the same, but what lanes of a warp ask for together counts once
    requested_sectors: float = 0  # the sectors of each such request
    used: float = 0  # distinct bytes of each block
    sectors: float = 0  # distinct sectors of each block

    @property
    def traffic(self) -> float:
        """Each block's distinct sectors, and all that it asks for again."""
        return self.sectors + self.requested - self.used


@dataclass
class TensorCounters:
    name: str
    nbytes: int
    itemsize: int  # 1 for a workspace
    loads: AccessCounts = field(default_factory=AccessCounts)
    stores: AccessCounts = field(default_factory=AccessCounts)


@dataclass
class LaunchCounters:
    name: str
    blocks: int
    tensors: list[TensorCounters]  # inputs, outputs, workspaces
    warps: int
    entries: dict[int, float] = field(default_factory=dict)  # how often warps enter the scope that a line opens
    bank_conflicts: int = 0  # the ways of the worst shared access: 1 is free of conflicts, 0 is no access


def count(program: Program, op: Op, call: Call, samples: int = 4, timeout: float | None = None) -> list[LaunchCounters]:
    """Also runs the emulator's checks on those blocks. Floats read as 0, and gather indices as 0 to 15."""
    request = Request(program, op, call, (), samples)
    trace = np.frombuffer(request.run(None, 0, timeout, trace=True), TRACE)
    results = []
    for bound in request.bound.launches:
        tensors = [TensorCounters(tensor.name, tensor.nbytes, tensor.view.itemsize) for tensor in request.tensors]
        counters = LaunchCounters(bound.launch.name, bound.grid, tensors, bound.grid * -(-bound.launch.block // 32))
        accesses = trace[trace["launch"] == bound.number]
        size, chosen = bound.launch.cluster, request.sampled_clusters(bound)
        for cluster, weight in zip(chosen, _weights(len(chosen), bound.grid // size), strict=True):
            for block in range(cluster * size, (cluster + 1) * size):
                _count_block(counters, accesses[accesses["block"] == block], weight)
        results.append(counters)
    return results


def _weights(samples: int, clusters: int) -> list[float]:
    """The first and last cluster are often unlike the rest, so they stand only for themselves."""
    if samples <= 2:
        return [clusters / samples] * samples
    return [1, *[(clusters - 2) / (samples - 2)] * (samples - 2), 1]


def _count_block(counters: LaunchCounters, accesses: np.ndarray, weight: float) -> None:
    is_entry = accesses["tensor"] == ENTRY
    _count_entries(counters.entries, accesses[is_entry], weight)
    accesses = accesses[~is_entry]
    for number in np.unique(accesses["tensor"]).tolist():
        for is_store in (False, True):
            chosen = accesses[(accesses["tensor"] == number) & (accesses["is_store"] == is_store)]
            if not len(chosen):
                continue
            if number == SHARED:
                counters.bank_conflicts = max(counters.bank_conflicts, _bank_conflicts(chosen))
            else:
                tensor = counters.tensors[number]
                _count_flow(tensor.stores if is_store else tensor.loads, chosen, weight)


def _count_entries(entries: dict[int, float], marks: np.ndarray, weight: float) -> None:
    """A warp enters a scope as often as its busiest lane."""
    lines, which = np.unique(marks["address"], return_inverse=True)
    visits = np.bincount(which * 1024 + marks["thread"], minlength=len(lines) * 1024).reshape(len(lines), 32, 32)
    for line, times in zip(lines.tolist(), visits.max(axis=2).sum(axis=1).tolist(), strict=True):
        entries[line] = entries.get(line, 0) + weight * times


def _count_flow(flow: AccessCounts, accesses: np.ndarray, weight: float) -> None:
    address, width, request = accesses["address"], accesses["bytes"].astype(np.int64), _requests(accesses)
    for size, times in zip(*np.unique(width, return_counts=True), strict=True):
        flow.by_width[int(size)] += round(int(size * times) * weight)
    flow.requested += weight * int(width[_distinct(request, address)].sum())
    flow.requested_sectors += weight * SECTOR * len(_distinct(request, address // SECTOR))
    flow.sectors += weight * SECTOR * len(np.unique(address // SECTOR))
    order = np.argsort(address)
    starts, ends = address[order], np.maximum.accumulate((address + width)[order])
    flow.used += weight * int((ends - np.maximum(starts, np.concatenate([starts[:1], ends[:-1]]))).sum())


def _bank_conflicts(accesses: np.ndarray) -> int:
    """A warp's access is served 128 bytes at a time: by halves at 8 bytes a lane, by quarters at 16."""
    width = np.maximum(accesses["bytes"].astype(np.int64), 4)
    phase = _requests(accesses) * 4 + accesses["thread"] % 32 * width // 128
    # A wide access is aligned, so two that share a bank share their first.
    word = accesses["address"] // 4
    kept = _distinct(phase, word)
    return int(np.unique(phase[kept] * BANKS + word[kept] % BANKS, return_counts=True)[1].max())


def _requests(accesses: np.ndarray) -> np.ndarray:
    """A number for each access, equal among those that a warp makes together.

    Those are the lanes' n-th visits to one instruction since the last barrier.
    """
    site, time, thread = accesses["site"], accesses["time"], accesses["thread"]
    lane_at_site = _labels(site, time, thread)
    order = np.argsort(lane_at_site, kind="stable")
    visit = np.empty(len(order), np.int64)
    visit[order] = np.arange(len(order)) - np.searchsorted(lane_at_site[order], lane_at_site[order])
    return _labels(site, time, thread // 32, visit)


def _labels(*keys: np.ndarray) -> np.ndarray:
    """Consecutive numbers, equal where all the keys are."""
    order = np.lexsort(keys)
    changes = np.logical_or.reduce([key[order][1:] != key[order][:-1] for key in keys])
    labels = np.empty(len(order), np.int64)
    labels[order] = np.concatenate([[0], np.cumsum(changes)])
    return labels


def _distinct(*keys: np.ndarray) -> np.ndarray:
    """The position of one access for each combination of the keys."""
    return np.unique(_labels(*keys), return_index=True)[1]
