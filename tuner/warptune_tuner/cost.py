"""The cost model: how long a schedule should take, from its outline and the target's profile.

A launch is held back by DRAM, by each SM's own port or L1, by the waits of its threads, by instruction issue or by
the rate at which blocks start. The slowest decides, and near ties add a little. It is made to rank schedules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warptune_compiler.core.targets import Target
from warptune_compiler.scheduling.outline import Outline
from warptune_runtime.nvrtc import Resources

from .records import KernelUse

WARP = 32
SECTOR = 32
MAX_REGISTERS = 255
SCHEDULERS = 4  # of an SM; each issues one warp's instruction a cycle
SM_GROUP = 16
RESERVED_SHARED = 1024  # bytes that the driver adds to each block


@dataclass(frozen=True)
class Constants:
    """What the target's profile does not say. `benchmarks/calibrate.py` fitted them to the H200 trials."""

    launch_us: float = 1.07
    overlap_gain: float = 0.745  # the share of that which a launch hides by starting early; timed only within a call
    write_efficiency: float = 0.995  # shares of the vendor's peak bandwidth
    read_efficiency: float = 1.0
    short_run_bytes: float = 3.64  # as if each contiguous run were this much longer
    reread_cost: float = 0.0129  # of a byte that L2 serves, against one from DRAM
    cache_share: float = 0.656  # of L2, that rereads can count on
    port_bytes: float = 44.9  # that an SM moves in a cycle
    trip_cycles: float = 598.0
    prefetched_trip: float = 0.99  # of a trip, if the data were asked for earlier; no trial has measured it
    barrier_cycles: float = 330.0
    cluster_cycles: float = 804.0  # more for a barrier across blocks
    exchange_cycles: float = 0.352  # and for each byte that they send a block
    shuffle_cycles: float = 28.6
    instruction_slots: float = 0.71
    access_slots: float = 6.45
    chain_cycles: float = 3.09  # that an instruction adds to its own thread's life
    block_cycles: float = 104.0  # between block starts on an SM
    spill_cost: float = 0.274  # of a spilled byte, against one from DRAM
    spill_slots: float = 11.2
    sharpness: float = 2.55  # how nearly the slowest limit alone decides
    # Shares of the time, for what leaves DRAM idle or out of order.
    tail: float = 0.0675  # over the number of waves
    lone_block: float = 0.04  # over the square of the blocks that an SM holds; set by hand, as the fit barely feels it
    cluster_doubling: float = 0.0667
    burst_doubling: float = 0.0179  # of the bytes that a thread loads before it stores
    idle_slots: float = 0.0278
    early_eviction: float = 0.0603  # when the results do not fit L2
    trip_doubling: float = 0.00336  # of the trips of a block that also writes
    # What tiny axes, odd sizes and wide blocks cost.
    partial_sector: float = 1.65  # of an unused byte in a block's sectors; fitted only to the ends of misaligned runs
    sector_cycles: float = 0.411  # of L1, for each sector of each request
    shared_slots: float = 1.6  # of an access to a tile in shared memory; only a transpose has measured any
    unhidden: float = 0.274  # the share of a lone chunk's arithmetic that adds to its wait
    warp_cycles: float = 23.5  # more at a barrier, for each warp of the block


CONSTANTS = Constants()


def resident_blocks(threads: int, registers: int, shared_bytes: int, target: Target) -> int:
    """How many such blocks one SM holds at once."""
    warps = -(-threads // WARP)
    warp_registers = -(-min(max(registers, 1), MAX_REGISTERS) // 8) * 8 * WARP
    limits = (
        target.blocks_per_sm,
        target.threads_per_sm // (warps * WARP),
        target.registers_per_sm // SCHEDULERS // warp_registers * SCHEDULERS // warps,
        target.shared_per_sm // (shared_bytes + RESERVED_SHARED),
    )
    return max(1, min(limits))


def kernel_uses(outlines: Sequence[Outline], resources: Sequence[Resources], target: Target) -> tuple[KernelUse, ...]:
    """What each launch takes, now that the CUDA compiler has said how many registers."""
    uses = []
    for outline, used in zip(outlines, resources, strict=False):
        threads, shared = outline.threads, outline.shared_bytes
        occupancy = resident_blocks(threads, used.registers, shared, target) * threads / target.threads_per_sm
        local = max(used.stack_bytes, used.spill_bytes // 2)
        uses.append(KernelUse(outline.blocks, threads, used.registers, shared, local, round(occupancy, 4)))
    return tuple(uses)


class LaunchTerms(NamedTuple):
    """What the model needs of a launch that no constant changes. Each is a number, or an array for many launches."""

    blocks_per_sm: Any  # on the busiest
    held: Any  # blocks that an SM holds at once
    in_use: Any  # bytes that all running blocks will read again
    local_bytes: Any
    evicts_results: Any
    # The rest are the outline's.
    blocks: Any
    threads: Any
    cluster: Any
    read_bytes: Any
    reread_bytes: Any
    written_bytes: Any
    access_bytes: Any
    run_bytes: Any
    flight_bytes: Any
    exchanged_bytes: Any
    trips: Any
    barriers: Any
    shuffles: Any
    instructions: Any
    index_instructions: Any
    shared_accesses: Any
    utilisation: Any
    overlaps: Any
    prefetches: Any
    # And those of its `Excess`.
    read: Any
    written: Any
    load: Any
    store: Any


def launch_terms(outlines: Sequence[Outline], target: Target, uses: Sequence[KernelUse] = ()) -> list[LaunchTerms]:
    """Of each launch that has blocks. Without `uses`, the outlines' own guesses of registers stand in."""
    known = uses if len(uses) == len(outlines) else [None] * len(outlines)
    return [_terms(o, use, target) for o, use in zip(outlines, known, strict=True) if o.blocks]


def _terms(o: Outline, use: KernelUse | None, target: Target) -> LaunchTerms:
    if use is None:
        registers = min(o.registers, MAX_REGISTERS, target.registers_per_sm // o.threads)
        local_bytes = 4 * (o.registers - registers)
    else:
        registers, local_bytes = use.registers, use.local_bytes
    held = resident_blocks(o.threads, registers, o.shared_bytes, target)
    own = {
        "blocks_per_sm": math.ceil(o.blocks / _usable_sms(o.cluster, held, target)),
        "held": held,
        "in_use": o.reuse_bytes * min(o.blocks, held * target.sm_count),
        "local_bytes": local_bytes,
        "evicts_results": o.evicts and o.written_bytes > target.l2_bytes,
    }
    figures = vars(o) | vars(o.excess) | own
    return LaunchTerms(*(float(figures[name]) for name in LaunchTerms._fields))


def estimate_us(
    outlines: Sequence[Outline], target: Target, uses: Sequence[KernelUse] = (), constants: Constants = CONSTANTS
) -> float:
    """The time of all launches."""
    total = sum(launch_us(terms, target, constants) for terms in launch_terms(outlines, target, uses))
    return float(total) or constants.launch_us


def copy_estimate_us(least_bytes: int, target: Target, constants: Constants = CONSTANTS) -> float:
    """A perfect copy that reads and writes this many bytes in all."""
    dram = _dram_us(least_bytes / 2, least_bytes / 2, target, constants)
    port = least_bytes / target.sm_count / constants.port_bytes
    limits = (dram, port / target.clock_mhz, constants.trip_cycles / target.clock_mhz)
    return float(constants.launch_us + _slowest(limits, constants))


def launch_us(o: LaunchTerms, target: Target, c: Constants) -> Any:
    """It has no branches, so that a fit can pass arrays."""
    waves = np.maximum(o.blocks_per_sm / o.held, 1)
    loaded, stored = (o.read_bytes + o.reread_bytes) / o.blocks, o.written_bytes / o.blocks
    issue = o.blocks_per_sm * np.ceil(o.threads / WARP) * _slots(o, loaded + stored, c) / SCHEDULERS
    cycles = (
        o.blocks_per_sm * (loaded * o.read + stored * o.store) / c.port_bytes,  # L1 merges loads, but not stores
        o.blocks_per_sm * (loaded * o.load + stored * o.store) / SECTOR * c.sector_cycles,
        np.ceil(waves) * _life(o, c),
        issue,
        o.blocks_per_sm * c.block_cycles,
    )
    busy = _slowest((_memory_us(o, target, c), *(count / target.clock_mhz for count in cycles)), c)
    # Arithmetic hides behind the loads of other blocks and later chunks, if there are any.
    busy += c.unhidden * issue / target.clock_mhz / (np.minimum(o.held, o.blocks_per_sm) * np.maximum(o.trips, 1))
    return c.launch_us * (1 - c.overlap_gain * o.overlaps) + busy * (1 + _friction(o, waves, c))


def _memory_us(o: LaunchTerms, target: Target, c: Constants) -> Any:
    def waste(excess: Any) -> Any:
        """At worst, DRAM moves the other half of each sector's 64 bytes too."""
        sectors = np.minimum(1 + c.partial_sector * (excess - 1), 2 * excess)
        return sectors * (1 + c.short_run_bytes / np.maximum(o.run_bytes, SECTOR))

    missed = 1 - np.exp(-((o.in_use / (c.cache_share * target.l2_bytes)) ** 2))
    read = o.read_bytes + o.reread_bytes * (missed + (1 - missed) * c.reread_cost)
    spilled = c.spill_cost * o.local_bytes * o.threads * o.blocks
    return _dram_us(read * waste(o.read) + spilled, o.written_bytes * waste(o.written) + spilled, target, c)


def _slots(o: LaunchTerms, block_bytes: Any, c: Constants) -> Any:
    """The issue slots of one warp. An access takes its slots however many of the lanes are idle."""
    accesses = block_bytes / o.threads / np.maximum(o.access_bytes, 1) / np.maximum(o.utilisation, 1 / WARP)
    slots = (o.instructions + o.index_instructions + 2 * o.shuffles) * c.instruction_slots + accesses * c.access_slots
    return slots + o.shared_accesses * c.shared_slots + o.local_bytes * o.trips * c.spill_slots


def _life(o: LaunchTerms, c: Constants) -> Any:
    """The cycles of a block that has an SM to itself."""
    barrier = c.barrier_cycles + c.warp_cycles * o.threads / WARP
    barrier += (o.cluster > 1) * (c.cluster_cycles + c.exchange_cycles * o.exchanged_bytes)
    waits = o.trips * c.trip_cycles * (1 - o.prefetches * (1 - c.prefetched_trip))
    return waits + o.barriers * barrier + o.shuffles * c.shuffle_cycles + o.instructions * c.chain_cycles


def _usable_sms(cluster: int, held: int, target: Target) -> float:
    """A cluster lies within one group of SMs, so the slots left over in each group stay empty."""
    if cluster <= 2:
        return target.sm_count
    return max(target.sm_count // SM_GROUP, 1) * max(SM_GROUP * held // cluster, 1) * cluster / held


def _friction(o: LaunchTerms, waves: Any, c: Constants) -> Any:
    """The share of time lost to what leaves DRAM idle or out of order."""
    lost = c.cluster_doubling * np.log2(o.cluster) + c.idle_slots * (1 - o.utilisation)
    lost += (waves > 1) * (c.tail / waves + c.lone_block / o.held**2)
    mixed = c.burst_doubling * np.log2(1 + o.flight_bytes / SECTOR) + c.trip_doubling * np.log2(np.maximum(o.trips, 1))
    return lost + (8 * o.written_bytes > o.read_bytes) * mixed + o.evicts_results * c.early_eviction


def _dram_us(read: Any, written: Any, target: Target, c: Constants) -> Any:
    return (read / c.read_efficiency + written / c.write_efficiency) / (target.bandwidth_gbps * 1e3)


def _slowest(limits: Sequence[Any], c: Constants) -> Any:
    return sum(limit**c.sharpness for limit in limits) ** (1 / c.sharpness)
