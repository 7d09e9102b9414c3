"""Today's default schedules against measured trials: how fast were the trials that are most like each?

    python -m benchmarks.replay benchmarks/results/h200.trials.jsonl.gz

Few defaults were timed exactly, so a default stands or falls with its nearest trials of the same strategies.
"""

from __future__ import annotations

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.cases import Case
from benchmarks.tables import table
from benchmarks.trials import Record, read_cases
from warptune_compiler.backend import Space
from warptune_compiler.core.targets import Target, get_target
from warptune_compiler.knobs import KnobValue
from warptune_compiler.scheduling.editing import all_values
from warptune_compiler.scheduling.schedule import Schedule

NEAREST = 3  # trials that speak for a default which was not timed itself
# The trials predate these knobs.
UNTIMED = ("release", "chain", "reverse")


@dataclass(frozen=True)
class Replay:
    case: str
    strategies: str
    distance: float  # to the nearest trial, in doublings of a knob; infinite if none has these strategies
    slowdown: float  # the median of the nearest trials' times, over the case's best


def _gap(a: KnobValue, b: KnobValue) -> float:
    if isinstance(a, bool | str) or isinstance(b, bool | str) or not a or not b:
        return float(a != b)
    return abs(math.log2(a / b))


def distance(a: Schedule, b: Schedule) -> float:
    if [kernel.strategy for kernel in a.kernels] != [kernel.strategy for kernel in b.kernels]:
        return math.inf
    pairs = zip(map(all_values, a.kernels), map(all_values, b.kernels), strict=True)
    return sum(_gap(own[name], other[name]) for own, other in pairs for name in own if name not in UNTIMED)


def replay(entry: Record, schedule: Schedule) -> Replay:
    trials = sorted((distance(schedule, Schedule.from_json(t["schedule"])), t["time_us"]) for t in entry["trials"])
    least = trials[0][0]
    times = sorted(time for gap, time in trials[:NEAREST] if gap <= 2 * least)
    slowdown = times[(len(times) - 1) // 2] / min(time for _, time in trials) if least < math.inf else math.inf
    return Replay(entry["case"], " + ".join(kernel.strategy for kernel in schedule.kernels), least, slowdown)


def space_of(entry: Record, target: Target) -> Space:
    task = Case(entry["workload"], entry["sizes"]).load(entry["math"])
    return Space(task.op, task.sizes, target)


def replay_defaults(path: Path) -> list[Replay]:
    target = get_target(path.name.split(".")[0])
    return [replay(entry, space_of(entry, target).default) for entry in read_cases(path).values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="named TARGET.trials.jsonl.gz")
    replays = sorted(replay_defaults(parser.parse_args().file), key=lambda each: -each.slowdown)
    rows = [[each.case, each.strategies, f"{each.distance:.1f}", f"{each.slowdown:.2f}"] for each in replays]
    print(table(["case", "default", "distance", "nearest trials / best"], rows))
    print(f"\ngeometric mean {geometric_mean(each.slowdown for each in replays):.3f}")
