"""Lowers a whole plan, and works out which outputs may overwrite which inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..graph.nodes import Input
from ..guards import Frame
from ..loops import ir
from ..planning.plan import Plan
from ..planning.stages import Stage
from ..tiling import Tiling
from .launch import LaunchBuilder
from .memory import Memory

StageLowering = Callable[[Memory, Stage, Tiling], list[LaunchBuilder]]


@dataclass(frozen=True)
class Lowered:
    kernels: tuple[ir.LoopKernel, ...]
    memory: Memory
    in_place: frozenset[tuple[int, int]]


@dataclass(frozen=True)
class _Handover:
    """How a launch meets its neighbours on the stream."""

    starts_early: bool
    releases_early: bool
    may_reverse: bool


def _handovers(tiling: Tiling, launches: int, can_overlap: bool) -> list[_Handover]:
    """For each launch of one kernel."""
    inner = [tiling.chain] * (launches - 1)
    pairs = zip([tiling.overlap, *inner], [*inner, tiling.release], strict=True)
    return [_Handover(can_overlap and starts, can_overlap and releases, tiling.reverse) for starts, releases in pairs]


def lower(plan: Plan, choices: Sequence[tuple[StageLowering, Tiling]], frame: Frame, can_overlap: bool) -> Lowered:
    """`can_overlap` says whether the target can start a launch while the one before it on the stream drains.

    The CUDA compiler may move a read-only load ahead of the wait for that launch. So inputs are read-only only once
    some launch has started in the ordinary way, after whatever wrote them.
    """
    memory = Memory(frame)
    launches: list[LaunchBuilder] = []
    handovers: list[_Handover] = []
    for stage, (lower_stage, tiling) in zip(plan.stages, choices, strict=True):
        group = lower_stage(memory, stage, tiling)
        launches += group
        handovers += _handovers(tiling, len(group), can_overlap)
    in_place = _in_place(plan, launches)
    kernels: list[ir.LoopKernel] = []
    inputs_settled = False
    for number, (launch, handover) in enumerate(zip(launches, handovers, strict=True)):
        kernel = launch.finish()
        written = {write.output for write in launch.writes}
        intact = set(range(len(plan.op.inputs))) - {source for output, source in in_place if output in written}
        inputs_settled |= not handover.starts_early
        signals = [ir.Signal("await_previous_launch")] if handover.starts_early else []
        if handover.releases_early:
            signals.append(ir.Signal("admit_next_launch"))
        follows = number > 0 and not _large(launch).isdisjoint(_large(launches[number - 1]))
        kernels.append(
            replace(
                kernel,
                name=f"warptune_{number}_{kernel.name}",
                body=(*signals, *kernel.body),
                backwards=handover.may_reverse and follows and kernel.cluster == 1 and not kernels[-1].backwards,
                read_only=frozenset(memory.tensors[position].name for position in intact if inputs_settled),
            )
        )
    return Lowered(tuple(kernels), memory, in_place)


def _large(launch: LaunchBuilder) -> set[ir.Buffer]:
    return {access.buffer for access in launch.memory.large_accesses(launch.stage)}


def _in_place(plan: Plan, launches: Sequence[LaunchBuilder]) -> frozenset[tuple[int, int]]:
    """Safe if no later launch reads the input, and each thread has read all that it overwrites before it stores."""
    op, pairs = plan.op, set()
    reads = [
        {read: read.source.position for read in launch.reads if isinstance(read.source, Input)} for launch in launches
    ]
    last_read = {position: number for number, found in enumerate(reads) for position in found.values()}
    for number, launch in enumerate(launches):
        for output in {write.output for write in launch.writes if write.output is not None}:
            writes = [write for write in launch.stage.writes if write.output == output]
            own = {write.coords for write in writes}
            clashes = {
                position
                for read, position in reads[number].items()
                if read.coords not in own or read not in launch.staged or not launch.writes_where_it_reads
            }
            result = op.outputs[output]
            for position, tensor in enumerate(op.inputs):
                alike = tensor.shape == result.shape and tensor.dtype.itemsize == result.dtype.itemsize
                if alike and position not in clashes and last_read.get(position, 0) <= number:
                    pairs.add((output, position))
    return frozenset(pairs)
