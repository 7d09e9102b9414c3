"""Plans, schedules and IR for people to read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import assert_never

from .core.errors import ScheduleError
from .core.targets import Target
from .executable import Call
from .generate import compile_ir, generate, with_names
from .graph.op import Op, Sizes
from .graph.text import format_graph
from .loops.passes import PIPELINE
from .loops.text import format_kernel
from .planning.plan import make_plan
from .planning.stages import PointwiseStage, ReduceStage, Stage, Write
from .planning.stages.row_wise import RowWiseStage
from .planning.sweeps import arrange
from .planning.values import Addressed
from .scheduling.editing import all_values
from .scheduling.schedule import KernelSchedule, Schedule
from .scheduling.strategies import STRATEGIES
from .tiling import Tiling
from .variants import select

STAGES = ("graph", "plan", "lower", *(run.__name__ for run in PIPELINE), "cuda")


def show(op: Op, sizes: Sizes, schedule: Schedule, target: Target, stage: str) -> str:
    """The op as it stands after one of `STAGES`."""
    if stage not in STAGES:
        raise ScheduleError(f"unknown stage {stage[:60]!r}; the stages are {', '.join(STAGES)}")
    if stage == "graph":
        return format_graph(op)
    variant = select(op, [(sizes, schedule)], Call.tuned(op, sizes), target)
    if stage == "cuda":
        return generate(op, variant, target).source
    if stage == "plan":
        pairs = zip(_tiled_stages(op, variant.schedule), variant.schedule.kernels, strict=True)
        return with_names(
            op, "\n".join(f"kernel {n}: {kernel}\n{_format_stage(op, *pair)}" for n, (pair, kernel) in enumerate(pairs))
        )
    kernels = compile_ir(op, variant, target, PIPELINE[: STAGES.index(stage) - STAGES.index("lower")]).kernels
    return with_names(op, "\n".join(format_kernel(part) for kernel in kernels for part in (kernel, *kernel.guests)))


def _tiled_stages(op: Op, schedule: Schedule) -> list[tuple[Stage, Tiling]]:
    pairs = zip(make_plan(op, schedule.plan).stages, schedule.kernels, strict=True)
    return [(stage, STRATEGIES[kernel.strategy].tiling(stage, kernel.knobs)) for stage, kernel in pairs]


def _targets(op: Op, writes: list[Write]) -> str:
    def name(write: Write) -> str:
        output, home = write.output, write.value.put.home if isinstance(write.value, Addressed) else None
        if home is not None:
            return f"in{home}" if home < len(op.inputs) else f"out{home - len(op.inputs)}"
        return "a workspace" if output is None else f"out{output}"

    return ", ".join(dict.fromkeys(map(name, writes)))


def _format_stage(op: Op, stage: Stage, tiling: Tiling) -> str:
    match stage:
        case PointwiseStage():
            columns, last_writes = "columns", {}
        case ReduceStage():
            columns = "columns (reduced)"
            last_writes = {"row": stage.row_writes, "column": stage.finish.row_writes if stage.finish else []}
        case _:
            assert_never(stage)
    lines = [f"rows (kept): {stage.row.extent}", f"{columns}: {stage.col.extent}"]
    for number, sweep in enumerate(arrange(stage, tiling.online)):
        work = [fold.reducer.kind for fold in sweep.folds] + [
            f"{fold.reducer.kind} by column" for fold in sweep.columns
        ]
        if sweep.writes:
            work.append(f"write {_targets(op, sweep.writes)}")
        lines.append(f"sweep {number}: {', '.join(work)}")
    if isinstance(stage, RowWiseStage):
        lines += [f"scan: {scan.node.kind}" for scan, _ in stage.scans]
        if stage.tail and stage.runs_tail:
            lines += ["tail:", *_format_stage(op, stage.tail, tiling).splitlines()[1:]]
    lines += [f"each {line}: write {_targets(op, writes)}" for line, writes in last_writes.items() if writes]
    return "".join(f"    {line}\n" for line in lines)


def describe(op: Op, schedule: Schedule) -> list[str]:
    """The schedule in words: a paragraph for each kernel."""
    pairs = zip(make_plan(op, schedule.plan).stages, schedule.kernels, strict=True)
    return [" ".join(_sentences(stage, kernel)) for stage, kernel in pairs]


def _sentences(stage: Stage, kernel: KernelSchedule) -> Iterator[str]:
    strategy = STRATEGIES[kernel.strategy]
    tiling = strategy.tiling(stage, kernel.knobs)
    yield f"{strategy.name.replace('_', ' ').capitalize()}, with {tiling.threads} threads a block."
    yield from strategy.words(stage, tiling)
    for name, value in all_values(kernel).items():
        knob = strategy.knobs[name]
        if knob.words and value != knob.plain:
            yield knob.words(value)
