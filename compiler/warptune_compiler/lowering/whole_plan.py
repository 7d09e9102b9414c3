"""Lowers a whole plan, and works out which outputs may overwrite which inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..graph.nodes import Input
from ..guards import Frame
from ..loops import ir
from ..planning.plan import Plan
from ..planning.stages import Stage
from ..tiling import Tiling
from .launch import LaunchBuilder
from .memory import Memory

T = TypeVar("T")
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


def side_by_side(kernels: Sequence[Sequence[T]], threads: Callable[[T], int]) -> list[list[T]]:
    """The launches of independent kernels, joined: each one's first, then its second, where blocks are of one size."""
    joined: dict[tuple[int, int], list[T]] = {}
    for launches in kernels:
        for turn, launch in enumerate(launches):
            joined.setdefault((turn, threads(launch)), []).append(launch)
    return [joined[key] for key in sorted(joined, key=lambda key: key[0])]


def lower(
    plan: Plan,
    choices: Sequence[tuple[StageLowering, Tiling]],
    groups: Sequence[Sequence[int]],
    frame: Frame,
    can_overlap: bool,
) -> Lowered:
    """`groups` has the positions of the stages that share launches, in the order in which they run.

    `can_overlap` says whether the target can start a launch while the one before it on the stream drains. The CUDA
    compiler may move a read-only load ahead of the wait for that launch. So inputs are read-only only once some launch
    has started in the ordinary way, after whatever wrote them.
    """
    memory = Memory(frame)
    launches: list[list[LaunchBuilder]] = []
    handovers: dict[LaunchBuilder, _Handover] = {}
    for group in groups:
        lowered = []
        for position in group:
            lower_stage, tiling = choices[position]
            lowered.append(own := lower_stage(memory, plan.stages[position], tiling))
            handovers.update(zip(own, _handovers(tiling, len(own), can_overlap), strict=True))
        launches += side_by_side(lowered, lambda launch: launch.tiling.threads)
    in_place = _in_place(plan, launches)
    kernels: list[ir.LoopKernel] = []
    inputs_settled = False
    for number, parts in enumerate(launches):
        handover = handovers[parts[0]]
        written = {write.output for part in parts for write in part.writes}
        intact = set(range(len(plan.op.inputs))) - {source for output, source in in_place if output in written}
        intact -= set(plan.op.updates)
        inputs_settled |= not handover.starts_early
        read_only = frozenset(memory.tensors[position].name for position in intact if inputs_settled)
        signals = [ir.Signal("await_previous_launch")] if handover.starts_early else []
        if handover.releases_early:
            signals.append(ir.Signal("admit_next_launch"))
        finished = [part.finish() for part in parts]
        host, *guests = (replace(kernel, body=(*signals, *kernel.body), read_only=read_only) for kernel in finished)
        follows = number > 0 and not _large(parts[0]).isdisjoint(_large(launches[number - 1][0]))
        kernels.append(
            replace(
                host,
                name=f"warptune_{number}_{host.name}",
                backwards=handover.may_reverse and follows and host.cluster == 1 and not kernels[-1].backwards,
                guests=tuple(guests),
            )
        )
    return Lowered(tuple(kernels), memory, in_place)


def _large(launch: LaunchBuilder) -> set[ir.Buffer]:
    return {access.buffer for access in launch.memory.large_accesses(launch.stage)}


def _in_place(plan: Plan, launches: Sequence[Sequence[LaunchBuilder]]) -> frozenset[tuple[int, int]]:
    """Safe if nothing beside or after a kernel reads the input, and each thread has read all that it overwrites."""
    op = plan.op
    reads = {
        part: {read: read.source.position for read in part.reads if isinstance(read.source, Input)}
        for parts in launches
        for part in parts
    }
    clashes: dict[int, set[int]] = {}  # for each output, the inputs that it may not overwrite
    later: set[int] = set()
    for parts in reversed(launches):
        for part in parts:
            beside = {position for other in parts if other is not part for position in reads[other].values()}
            for output in {write.output for write in part.writes if write.output is not None}:
                own = {write.coords for write in part.stage.writes if write.output == output and write.every == 1}
                unsafe = {
                    position
                    for read, position in reads[part].items()
                    if read.coords not in own or read not in part.staged or not part.writes_where_it_reads
                }
                clashes.setdefault(output, set()).update(unsafe, beside, later)
        later.update(position for part in parts for position in reads[part].values())
    return frozenset(
        (output, position)
        for output, ruled_out in clashes.items()
        for position, tensor in enumerate(op.inputs)
        if position not in ruled_out
        and position not in op.updates
        and (tensor.shape, tensor.dtype.itemsize) == (op.outputs[output].shape, op.outputs[output].dtype.itemsize)
    )
