"""Every case of a file of measured trials, against the copy limit: the tables of docs/performance.md.

python -m benchmarks.measured benchmarks/results/h200.trials.jsonl.gz
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.cases import CASES, LARGE_BYTES, Case, copies_needed
from benchmarks.tables import microseconds, table
from benchmarks.trials import Record, read_cases
from warptune_compiler.backend import Space
from warptune_compiler.core.targets import Target, get_target


@dataclass(frozen=True)
class Best:
    """A case's fastest trial."""

    case: str
    math: str
    nbytes: int
    time_us: float
    copy_us: float
    share: float  # of the copy limit
    strategies: str

    @staticmethod
    def of(entry: Record, target: Target) -> Best:
        task = Case(entry["workload"], entry["sizes"]).load(entry["math"])
        trial = min(entry["trials"], key=lambda trial: trial["time_us"])
        return Best(
            case=entry["case"],
            math=entry["math"],
            nbytes=Space(task.op, task.sizes, target).least_bytes,
            time_us=trial["time_us"],
            copy_us=entry["copy_us"],
            share=entry["copy_us"] * copies_needed(entry["workload"]) / trial["time_us"],
            strategies=" + ".join(kernel["strategy"] for kernel in trial["schedule"]["kernels"]),
        )


def _summary(title: str, bests: Sequence[Best]) -> list[str]:
    worst = min(bests, key=lambda best: best.share)
    mean = geometric_mean(best.share for best in bests)
    reached = sum(best.share >= 0.92 for best in bests)
    return [title, str(len(bests)), f"{mean:.2f}", str(reached), f"{worst.share:.2f}, {worst.case}"]


def _row(best: Best) -> list[str]:
    times = map(microseconds, (best.time_us, best.copy_us))
    return [best.case, f"{best.nbytes / 1e6:,.2f}", *times, f"{best.share:.2f}", best.strategies]


def tables(path: Path) -> tuple[str, str]:
    """The summary, and every case from the slowest up."""
    target = get_target(path.name.split(".")[0])
    bests = sorted((Best.of(entry, target) for entry in read_cases(path).values()), key=lambda best: best.share)
    chosen = {case.name for case in CASES}
    groups = {
        "all": bests,
        "the benchmark set": [best for best in bests if best.case in chosen],
        "those of it that move 64 MB or more": [b for b in bests if b.case in chosen and b.nbytes >= LARGE_BYTES],
        "the other cases": [best for best in bests if best.case not in chosen],
    }
    modes = " and ".join(f"`math: {math}`" for math in sorted({best.math for best in bests}))
    heads = [f"cases, with {modes}", "number", "geometric mean", "at 0.92 or more", "worst"]
    return (
        table(heads, [_summary(title, group) for title, group in groups.items() if group]),
        table(["case", "MB", "best, µs", "copy, µs", "share of the limit", "strategy"], map(_row, bests)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="named TARGET.trials.jsonl.gz")
    print(*tables(parser.parse_args().file), sep="\n\n")
