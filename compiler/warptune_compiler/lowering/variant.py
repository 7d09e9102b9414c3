"""Lowers a whole plan, and works out which outputs may overwrite which inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .. import ir
from ..graph import Input
from ..guards import Frame
from ..planning.plan import Plan
from ..tiling import Tiling
from .launch import Launch
from .memory import Memory
from .stages import lower_stage


@dataclass(frozen=True)
class Lowered:
    kernels: tuple[ir.Kernel, ...]
    memory: Memory
    in_place: frozenset[tuple[int, int]]


def lower(plan: Plan, tilings: Sequence[Tiling], frame: Frame, overlap: bool) -> Lowered:
    """With `overlap`, each launch may start while the one before it drains."""
    memory = Memory(frame)
    pairs = zip(plan.stages, tilings, strict=True)
    launches = [launch for stage, tiling in pairs for launch in lower_stage(memory, stage, tiling)]
    in_place = _in_place(plan, launches)
    kernels = []
    for number, launch in enumerate(launches):
        kernel = launch.finish()
        written = {write.output for write in launch.writes}
        coherent = {memory.tensors[source].name for output, source in in_place if output in written}
        signals = [ir.Signal("await_previous_launch")] * (overlap and number > 0)
        signals += [ir.Signal("admit_next_launch")] * (overlap and number < len(launches) - 1)
        kernels.append(
            replace(
                kernel,
                name=f"warptune_{number}_{kernel.name}",
                body=(*signals, *kernel.body),
                coherent=frozenset(coherent | {buffer.name for buffer in memory.workspaces.values()}),
            )
        )
    return Lowered(tuple(kernels), memory, in_place)


def _in_place(plan: Plan, launches: Sequence[Launch]) -> frozenset[tuple[int, int]]:
    """Safe if no later launch reads the input, and each thread has read all that it overwrites before it stores."""
    op, pairs = plan.op, set()
    reads = [[read for read in launch.reads if isinstance(read.source, Input)] for launch in launches]
    last_read = {read.source.position: number for number, found in enumerate(reads) for read in found}  # type: ignore[attr-defined]
    for number, launch in enumerate(launches):
        for output in {write.output for write in launch.writes if write.output is not None}:
            writes = [write for write in launch.stage.writes if write.output == output]
            own = {write.coords for write in writes}
            clashes = {
                read.source.position  # type: ignore[attr-defined]
                for read in reads[number]
                if read.coords not in own or read not in launch.staged or launch.tiling.strategy == "transpose"
            }
            result = op.outputs[output]
            for position, tensor in enumerate(op.inputs):
                alike = tensor.shape == result.shape and tensor.dtype.itemsize == result.dtype.itemsize
                if alike and position not in clashes and last_read.get(position, 0) <= number:
                    pairs.add((output, position))
    return frozenset(pairs)
