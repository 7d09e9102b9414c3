"""The cost model: how long a schedule should take, from its outline and the target's profile.

A launch is held back by DRAM, by each SM's own port, by the waits of its threads, by instruction issue or by the
rate at which blocks start. The slowest decides, and near ties add a little. It is made to rank schedules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from warptune_compiler.outline import Outline
from warptune_compiler.targets import Target

from .evaluation import Resources
from .records import KernelUse

WARP = 32
SECTOR = 32
MAX_REGISTERS = 255
SCHEDULERS = 4  # of an SM; each issues one warp's instruction a cycle
RESERVED_SHARED = 1024  # bytes that the driver adds to each block


@dataclass(frozen=True)
class Constants:
    """What the target's profile does not say. `benchmarks/calibrate.py` fits them to measured trials."""

    launch_us: float = 1.4
    write_efficiency: float = 0.85  # shares of the vendor's peak bandwidth
    read_efficiency: float = 0.95
    short_run_bytes: float = 16.0  # as if each contiguous run were this much longer
    reread_cost: float = 0.3  # of a byte that L2 serves, against one from DRAM
    cache_share: float = 0.4  # of L2, that rereads can count on
    port_bytes: float = 32.0  # that an SM moves in a cycle
    trip_cycles: float = 1200.0
    barrier_cycles: float = 60.0
    cluster_cycles: float = 500.0  # more for a barrier across blocks
    shuffle_cycles: float = 25.0
    instruction_slots: float = 1.2
    access_slots: float = 6.0
    chain_cycles: float = 2.0  # that an instruction adds to its own thread's life
    block_cycles: float = 150.0  # between block starts on an SM
    tail: float = 0.3  # of a block's life, during which the GPU drains
    spill_cost: float = 1.0
    sharpness: float = 4.0  # how nearly the slowest limit alone decides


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
    return max(total, constants.launch_us)


def copy_estimate_us(least_bytes: int, target: Target, constants: Constants = CONSTANTS) -> float:
    """A perfect copy that reads and writes this many bytes in all."""
    dram = _dram_us(least_bytes / 2, least_bytes / 2, target, constants)
    return constants.launch_us + _slowest((dram, constants.trip_cycles / target.clock_mhz), constants)


def _launch_us(o: Outline, use: KernelUse | None, target: Target, c: Constants) -> float:
    if use is None:
        registers = min(o.registers, MAX_REGISTERS, target.registers_per_sm // o.threads)
        local_bytes = 4 * (o.registers - registers)
    else:
        registers, local_bytes = use.registers, use.local_bytes
    held = resident_blocks(o.threads, registers, o.shared_bytes, target)
    blocks_per_sm = -(-o.blocks // target.sm_count)  # on the busiest
    waves = -(-blocks_per_sm // held)

    in_use = o.reuse_bytes * min(o.blocks, held * target.sm_count)
    missed = 1 - math.exp(-((in_use / (c.cache_share * target.l2_bytes)) ** 2))
    run = max(o.run_bytes, 1)
    waste = (max(run, SECTOR) + c.short_run_bytes * (run < 4 * SECTOR)) / run
    spilled = c.spill_cost * local_bytes * o.threads * o.blocks
    read = (o.read_bytes + o.reread_bytes * (missed + (1 - missed) * c.reread_cost)) * waste
    dram = _dram_us(read + spilled, o.written_bytes * waste + spilled, target, c)

    block_bytes = (o.read_bytes + o.reread_bytes + o.written_bytes) / o.blocks
    accesses = block_bytes / o.threads / max(o.access_bytes, 1)
    slots = (o.instructions + 2 * o.shuffles) * c.instruction_slots + (accesses + local_bytes / 2) * c.access_slots
    barrier = c.barrier_cycles + c.cluster_cycles * (o.cluster > 1)
    life = o.trips * c.trip_cycles + o.barriers * barrier + o.shuffles * c.shuffle_cycles
    life += o.instructions * c.chain_cycles
    cycles = (
        blocks_per_sm * block_bytes * waste / c.port_bytes,
        waves * life,
        blocks_per_sm * -(-o.threads // WARP) * slots / SCHEDULERS,
        blocks_per_sm * c.block_cycles,
    )
    busy = _slowest((dram, *(count / target.clock_mhz for count in cycles)), c)
    return c.launch_us + busy * (1 + c.tail * (waves > 1) / waves)


def _dram_us(read: float, written: float, target: Target, c: Constants) -> float:
    return (read / c.read_efficiency + written / c.write_efficiency) / (target.bandwidth_gbps * 1e3)


def _slowest(limits: Sequence[float], c: Constants) -> float:
    return sum(limit**c.sharpness for limit in limits) ** (1 / c.sharpness)
