"""The cost model: how long a schedule should take, from its outline and the target's profile.

A launch is held back by DRAM, by each SM's own port, by the waits of its threads, by instruction issue or by the
rate at which blocks start. The slowest decides, and near ties add a little. It is made to rank schedules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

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

    launch_us: float = 0.9
    overlap_gain: float = 0.4  # the share of that which a launch hides by starting early; timed only within a call
    write_efficiency: float = 0.98  # shares of the vendor's peak bandwidth
    read_efficiency: float = 1.0
    short_run_bytes: float = 4.0  # as if each contiguous run were this much longer
    reread_cost: float = 0.05  # of a byte that L2 serves, against one from DRAM
    cache_share: float = 0.7  # of L2, that rereads can count on
    port_bytes: float = 37.0  # that an SM moves in a cycle
    trip_cycles: float = 600.0
    prefetched_trip: float = 1.0  # of a trip, if the data were asked for earlier; no trial has measured it
    barrier_cycles: float = 470.0
    cluster_cycles: float = 650.0  # more for a barrier across blocks
    exchange_cycles: float = 0.4  # and for each byte that they send a block
    shuffle_cycles: float = 38.0
    instruction_slots: float = 0.7
    access_slots: float = 16.0
    chain_cycles: float = 3.0  # that an instruction adds to its own thread's life
    block_cycles: float = 105.0  # between block starts on an SM
    spill_cost: float = 0.3  # of a spilled byte, against one from DRAM
    spill_slots: float = 10.0
    sharpness: float = 2.7  # how nearly the slowest limit alone decides
    # Shares of the time, for what leaves DRAM idle or out of order.
    tail: float = 0.05  # over the number of waves
    lone_block: float = 0.04  # over the square of the blocks that an SM holds
    cluster_doubling: float = 0.07
    burst_doubling: float = 0.027  # of the bytes that a thread loads before it stores
    idle_slots: float = 0.14
    early_eviction: float = 0.06  # when the results do not fit L2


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


def estimate_us(
    outlines: Sequence[Outline], target: Target, uses: Sequence[KernelUse] = (), constants: Constants = CONSTANTS
) -> float:
    """The time of all launches. Without `uses`, the outlines' own guesses of registers stand in."""
    known = uses if len(uses) == len(outlines) else [None] * len(outlines)
    total = sum(_launch_us(o, use, target, constants) for o, use in zip(outlines, known, strict=True) if o.blocks)
    return total or constants.launch_us


def copy_estimate_us(least_bytes: int, target: Target, constants: Constants = CONSTANTS) -> float:
    """A perfect copy that reads and writes this many bytes in all."""
    dram = _dram_us(least_bytes / 2, least_bytes / 2, target, constants)
    port = least_bytes / target.sm_count / constants.port_bytes
    limits = (dram, port / target.clock_mhz, constants.trip_cycles / target.clock_mhz)
    return constants.launch_us + _slowest(limits, constants)


def _launch_us(o: Outline, use: KernelUse | None, target: Target, c: Constants) -> float:
    if use is None:
        registers = min(o.registers, MAX_REGISTERS, target.registers_per_sm // o.threads)
        local_bytes = 4 * (o.registers - registers)
    else:
        registers, local_bytes = use.registers, use.local_bytes
    held = resident_blocks(o.threads, registers, o.shared_bytes, target)
    blocks_per_sm = math.ceil(o.blocks / _usable_sms(o.cluster, held, target))  # on the busiest
    waves = max(blocks_per_sm / held, 1)

    in_use = o.reuse_bytes * min(o.blocks, held * target.sm_count)
    missed = 1 - math.exp(-((in_use / (c.cache_share * target.l2_bytes)) ** 2))
    run = max(o.run_bytes, 1)
    waste = (max(run, SECTOR) + c.short_run_bytes) / run if run < 4 * SECTOR else 1.0
    spilled = c.spill_cost * local_bytes * o.threads * o.blocks
    read = (o.read_bytes + o.reread_bytes * (missed + (1 - missed) * c.reread_cost)) * waste
    dram = _dram_us(read + spilled, o.written_bytes * waste + spilled, target, c)

    block_bytes = (o.read_bytes + o.reread_bytes + o.written_bytes) / o.blocks
    accesses = block_bytes / o.threads / max(o.access_bytes, 1)
    slots = (o.instructions + 2 * o.shuffles) * c.instruction_slots + accesses * c.access_slots
    slots += local_bytes * o.trips * c.spill_slots
    barrier = c.barrier_cycles
    if o.cluster > 1:
        barrier += c.cluster_cycles + c.exchange_cycles * o.exchanged_bytes
    life = o.trips * c.trip_cycles * (c.prefetched_trip if o.prefetches else 1)
    life += o.barriers * barrier + o.shuffles * c.shuffle_cycles + o.instructions * c.chain_cycles
    cycles = (
        blocks_per_sm * block_bytes * waste / c.port_bytes,
        math.ceil(waves) * life,
        blocks_per_sm * -(-o.threads // WARP) * slots / SCHEDULERS,
        blocks_per_sm * c.block_cycles,
    )
    busy = _slowest((dram, *(count / target.clock_mhz for count in cycles)), c)
    return _start_us(o.overlaps, c) + busy * (1 + _friction(o, held, waves, target, c))


def _start_us(overlaps: bool, c: Constants) -> float:
    return c.launch_us * (1 - c.overlap_gain) if overlaps else c.launch_us


def _usable_sms(cluster: int, held: int, target: Target) -> float:
    """A cluster lies within one group of SMs, so the slots left over in each group stay empty."""
    if cluster <= 2:
        return target.sm_count
    return max(target.sm_count // SM_GROUP, 1) * max(SM_GROUP * held // cluster, 1) * cluster / held


def _friction(o: Outline, held: int, waves: float, target: Target, c: Constants) -> float:
    """The share of time lost to what leaves DRAM idle or out of order."""
    lost = c.cluster_doubling * math.log2(o.cluster) + c.idle_slots * (1 - o.utilisation)
    if waves > 1:
        lost += c.tail / waves + c.lone_block / held**2
    if 8 * o.written_bytes > o.read_bytes:
        lost += c.burst_doubling * math.log2(1 + o.flight_bytes / SECTOR)
    if o.evicts and o.written_bytes > target.l2_bytes:
        lost += c.early_eviction
    return lost


def _dram_us(read: float, written: float, target: Target, c: Constants) -> float:
    return (read / c.read_efficiency + written / c.write_efficiency) / (target.bandwidth_gbps * 1e3)


def _slowest(limits: Sequence[float], c: Constants) -> float:
    return sum(limit**c.sharpness for limit in limits) ** (1 / c.sharpness)
