"""Looks for cliffs: profiles the default schedules of seeded everyday shapes of 4 MB and up, with no GPU.

    python -m benchmarks.sweep                                  500 shapes, about 10 CPU-minutes
    python -m benchmarks.sweep --sample 20 --family pooling     the first 20 of one family

It exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.everyday import FAMILIES, Shape, shapes
from benchmarks.tables import table
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS, Target
from warptune_compiler.frontend import parse_spec
from warptune_runtime.machine_code import MISSING, find_nvdisasm
from warptune_runtime.profile import profile_program

SHAPES = 500
MOST_TRAFFIC, LEAST_USE, SHARE = 1.1, 0.8, 0.95
WORST = 10
BLOCKS = 5  # that are emulated, of each launch

LEGEND = """\
traffic    over what the op needs: the least, and a second reading where no block or cluster can hold what it reduces
sectors    share of a block's distinct sectors that it uses, for loads
coalesced  share of each warp request's sectors that it uses, for the worst large tensor; L1 merges what loads miss here

These are counts, not times."""


@dataclass(frozen=True)
class Finding:
    shape: Shape
    strategies: str  # or why there are none
    traffic: float = math.inf
    sector_use: float = 0
    coalesced: float = 0
    local_bytes: int = 0

    @property
    def failed(self) -> bool:
        return self.traffic == math.inf

    @property
    def meets_targets(self) -> bool:
        return self.traffic <= MOST_TRAFFIC and self.sector_use >= LEAST_USE

    @property
    def badness(self) -> tuple[bool, bool, float]:
        waste = max(self.traffic, 1 / max(min(self.sector_use, self.coalesced), 0.01))
        return self.failed or self.local_bytes > 0, not self.meets_targets, waste

    @property
    def row(self) -> list[str]:
        figures = [f"{figure:.2f}" for figure in (self.traffic, self.sector_use, self.coalesced)]
        return [f"{self.shape.family} `{self.shape}`", self.strategies, *figures, str(self.local_bytes)]


def examine(shape: Shape, target: Target) -> Finding:
    try:
        op = parse_spec(shape.document).op
        schedule = Space(op, (), target).default
        figures = profile_program(tuned_program(op, (), schedule, target), op, (), target, samples=BLOCKS)
    except Exception as error:  # one broken shape must not hide the others
        return Finding(shape, f"FAILED {type(error).__name__}: {str(error).partition(os.linesep)[0]}")
    needed = figures.least_bytes + figures.largest_input * shape.reads_twice
    strategies = " + ".join(kernel.strategy for kernel in schedule.kernels)
    traffic = figures.moved_bytes / needed
    return Finding(shape, strategies, traffic, figures.sector_use, figures.coalesced, figures.local_bytes)


def _summary(name: str, findings: Sequence[Finding]) -> list[str]:
    counts = [
        sum(each.local_bytes > 0 for each in findings),
        sum(each.traffic <= MOST_TRAFFIC for each in findings),
        sum(each.sector_use >= LEAST_USE for each in findings),
        sum(each.meets_targets for each in findings),
        sum(each.coalesced >= LEAST_USE for each in findings),
    ]
    return [name, str(len(findings)), str(counts[0]), *(f"{count / len(findings):.1%}" for count in counts[1:])]


def report(findings: Sequence[Finding]) -> tuple[str, bool]:
    """The tables, and whether the targets are met."""
    families = dict.fromkeys(each.shape.family for each in findings)
    rows = [_summary(name, [each for each in findings if each.shape.family == name]) for name in families]
    heads = [f"traffic to {MOST_TRAFFIC}", f"sectors from {LEAST_USE}", "both", f"coalesced from {LEAST_USE}"]
    worst = sorted(findings, key=lambda each: each.badness, reverse=True)[:WORST]
    tables = [
        table(["family", "shapes", "spill", *heads], [*rows, _summary("all", findings)]),
        table(["the worst", "default", "traffic", "sectors", "coalesced", "local bytes"], [w.row for w in worst]),
        f"Targets: none spills, and {SHARE:.0%} have both.",
        LEGEND,
    ]
    sound = not any(each.failed or each.local_bytes for each in findings)
    return "\n\n".join(tables), sound and sum(each.meets_targets for each in findings) >= SHARE * len(findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sample", type=int, default=SHAPES, metavar="N", help="only the first N shapes")
    parser.add_argument("--family", action="append", choices=[family.__name__ for family in FAMILIES])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", action="store_true", help="also print every shape, as it is done")
    parser.add_argument("--target", default=DEFAULT_TARGET, choices=TARGETS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if options.sample < 1:
        parser.error("--sample must be at least 1")
    if not find_nvdisasm():
        parser.error(MISSING)
    drawn = shapes(max(SHAPES, options.sample), options.seed)
    chosen = [shape for shape in drawn if shape.family in (options.family or [shape.family])][: options.sample]
    findings = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for finding in pool.map(partial(examine, target=TARGETS[options.target]), chosen):
            findings.append(finding)
            if options.each:
                print(*finding.row, sep=" | ", flush=True)
    text, met = report(findings)
    print(text)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
