"""Plans, schedules and IR for people to read."""

from __future__ import annotations

from .errors import ScheduleError
from .frontend import format_graph
from .generate import compile_ir, generate, with_names
from .ir_text import format_kernel
from .op import Op, Sizes
from .passes import PIPELINE
from .planning.plan import make_plan
from .planning.stage import Stage, Write
from .planning.sweeps import arrange
from .program import Call
from .schedule import Schedule
from .strategies.legality import ALL_KNOBS, STRATEGIES, tiling_of
from .targets import Target
from .tiling import Tiling
from .variants import select

STAGES = ("graph", "plan", "lower", *(run.__name__ for run in PIPELINE), "cuda")

_HOLDS = {
    "input": "is read once and held in registers, in its own type",
    "computed": "is read once, and what one sweep computes is held in registers for the next",
    "shared": "is read once and held in shared memory",
}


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
            op, "\n".join(f"kernel {n}: {kernel}\n{_format_stage(*pair)}" for n, (pair, kernel) in enumerate(pairs))
        )
    kernels = compile_ir(op, variant, target, PIPELINE[: STAGES.index(stage) - STAGES.index("lower")]).kernels
    return with_names(op, "\n".join(map(format_kernel, kernels)))


def _tiled_stages(op: Op, schedule: Schedule) -> list[tuple[Stage, Tiling]]:
    pairs = zip(make_plan(op, schedule.plan).stages, schedule.kernels, strict=True)
    return [(stage, tiling_of(stage, STRATEGIES[kernel.strategy], kernel.knobs)) for stage, kernel in pairs]


def _targets(writes: list[Write]) -> str:
    return ", ".join(dict.fromkeys("a workspace" if write.output is None else f"out{write.output}" for write in writes))


def _format_stage(stage: Stage, tiling: Tiling) -> str:
    lines = [f"rows (kept): {stage.row.extent}", f"columns{' (reduced)' * bool(stage.reductions)}: {stage.col.extent}"]
    for number, sweep in enumerate(arrange(stage, tiling.online)):
        work = [fold.reducer.kind for fold in sweep.folds] + [
            f"{fold.reducer.kind} by column" for fold in sweep.columns
        ]
        lines.append(f"sweep {number}: {', '.join(work + [f'write {_targets(sweep.writes)}'] * bool(sweep.writes))}")
    if stage.row_writes:
        lines.append(f"each row: write {_targets(stage.row_writes)}")
    if stage.finish:
        lines.append(f"each column: write {_targets(stage.finish.row_writes)}")
    return "".join(f"    {line}\n" for line in lines)


def describe(op: Op, schedule: Schedule) -> list[str]:
    """The schedule in words: a paragraph for each kernel."""
    return [" ".join(_sentences(stage, tiling)) for stage, tiling in _tiled_stages(op, schedule)]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _sentences(stage: Stage, t: Tiling) -> list[str]:
    vectors = f"{_count(t.tiles * t.rows, 'vector')} of {t.vector}"
    words = [f"{t.strategy.replace('_', ' ').capitalize()}, with {t.threads} threads a block."]
    if t.strategy == "transpose":
        words.append(
            f"Each block turns a tile of {t.band} x {t.chunk} in padded shared memory; a thread moves {vectors}."
        )
    elif not stage.reductions:
        tile = f"{t.band} x {t.chunk * t.steps:,}" if t.layout == "rows" else f"{t.chunk * t.steps:,} consecutive"
        words.append(f"Each block takes {tile} elements, in {_count(t.steps, 'step')} of {vectors} a thread.")
    else:
        team = t.down if t.across else t.lanes
        spread = {"all": "All kept axes are fused and bound", "outer": "The outermost kept axis is bound"}
        binding = f"{spread[t.bind]} to blocks" if t.bind in spread else "One block takes all the kept axes"
        words.append(f"{binding}, {_count(t.band, 'result')} at a time.")
        words.append(f"The reduced axes are bound to {_count(team, 'thread')}, and a thread loads {vectors} at once.")
        if t.hold in _HOLDS:
            words.append(f"A row of up to {t.chunk:,} {_HOLDS[t.hold]}.")
        if stage.finish:
            words.append(
                f"{t.blocks:,} long-lived blocks also keep partials for each column, which a last launch combines."
            )
    for knob in (ALL_KNOBS[name] for name in STRATEGIES[t.strategy].names):
        if knob.words and getattr(t, knob.name) != knob.plain:
            words.append(knob.words(getattr(t, knob.name)))
    return words
