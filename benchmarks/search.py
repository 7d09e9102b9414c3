"""Score search methods by replaying brute-forced GPU timings: python benchmarks/search.py FOLDER

FOLDER holds KERNEL_GPU.csv[.gz] files, with an integer column for each knob and then `time_ms`, which is empty where
the candidate failed. The score is the best time in a file over the best time found, averaged over files and seeds.
Exits with 1 if a target is missed.
"""

import argparse
import csv
import gzip
import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from warptune_tuner import SpaceSampler

BUDGETS = (25, 50, 100)
WARM_STARTS = 5
NOISE = 0.05
FINALISTS, FINAL_SAMPLES = 4, 9  # under noise, the winner comes from a final round, as in a job
TARGETS = {"cold": (0.85, 0.91, 0.96), "warm": (0.89, 0.925, 0.97), "noisy": (0, 0, 0.95)}
TRIAL_MS = 15


@dataclass
class Space:
    name: str
    knobs: list[str]
    times: dict[tuple[int, ...], float]  # infinite for a failure

    @staticmethod
    def load(path: Path) -> "Space":
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            header, *rows = csv.reader(file)
        times = {tuple(map(int, row[:-1])): float(row[-1] or "inf") for row in rows}
        return Space(path.name.split(".")[0], header[:-1], times)

    def levels(self) -> dict[str, list[int]]:
        return {
            knob: sorted(set(values)) for knob, values in zip(self.knobs, zip(*self.times, strict=True), strict=True)
        }

    def score(self, points: list[tuple[int, ...]]) -> float:
        return min(self.times.values()) / min(self.times[point] for point in points)


def tell(study: optuna.Study, trial: optuna.Trial, value: float) -> None:
    if math.isfinite(value):
        study.tell(trial, value)
    else:
        study.tell(trial, state=TrialState.FAIL)


def ours(space: Space, seed: int, warm: list[tuple[int, ...]], noise: float = 0.0) -> tuple[list[float], float]:
    """The score at each budget, and the CPU milliseconds that a trial took."""
    candidates = [dict(zip(space.knobs, point, strict=True)) for point in space.times]
    distributions = {knob: CategoricalDistribution(values) for knob, values in space.levels().items()}
    rng = np.random.default_rng(seed)
    began = time.process_time()
    study = optuna.create_study(sampler=SpaceSampler(candidates, seed=seed))
    for point in warm:
        study.enqueue_trial(dict(zip(space.knobs, point, strict=True)))
    seen: dict[tuple[int, ...], float] = {}
    for _ in range(min(BUDGETS[-1], len(candidates))):
        trial = study.ask(distributions)
        point = tuple(trial.params[knob] for knob in space.knobs)
        assert point not in seen
        seen[point] = space.times[point] * math.exp(rng.normal(0, noise))
        tell(study, trial, seen[point])
    trial_ms = 1e3 * (time.process_time() - began) / len(seen)

    def retimed(point: tuple[int, ...]) -> float:
        return space.times[point] * math.exp(np.median(rng.normal(0, noise, FINAL_SAMPLES)))

    finals = [sorted(list(seen)[:budget], key=seen.__getitem__)[:FINALISTS] for budget in BUDGETS]
    return [space.score([min(finalists, key=retimed)]) for finalists in finals], trial_ms


def tpe(space: Space, seed: int, warm: list[tuple[int, ...]]) -> list[float]:
    """Stock TPE, set up as suits it best: categorical knobs, and illegal suggestions told as failed.

    Repeats and illegal suggestions cost it nothing, up to ten suggestions for each evaluation.
    """
    distributions = {knob: CategoricalDistribution(values) for knob, values in space.levels().items()}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for point in warm:
        study.enqueue_trial(dict(zip(space.knobs, point, strict=True)))
    seen: dict[tuple[int, ...], None] = {}
    while len(seen) < BUDGETS[-1] and len(study.get_trials(deepcopy=False)) < 10 * BUDGETS[-1]:
        trial = study.ask(distributions)
        point = tuple(trial.params[knob] for knob in space.knobs)
        if point in space.times:
            seen[point] = None
        tell(study, trial, space.times.get(point, math.inf))
    return [space.score(list(seen)[:budget]) for budget in BUDGETS]


def random_search(space: Space, seed: int) -> list[float]:
    points = list(space.times)
    drawn = [points[row] for row in np.random.default_rng(seed).permutation(len(points))[: BUDGETS[-1]]]
    return [space.score(drawn[:budget]) for budget in BUDGETS]


def warm_starts(space: Space, spaces: list[Space]) -> list[tuple[int, ...]]:
    """The best few of the same kernel on another GPU."""
    for other in spaces:
        if other is not space and other.knobs == space.knobs:
            best = sorted(other.times, key=other.times.__getitem__)[:WARM_STARTS]
            return [point for point in best if point in space.times]
    return []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--no-tpe", action="store_true", help="leave out TPE, which takes most of the time")
    arguments = parser.parse_args()
    spaces = [Space.load(path) for path in sorted(arguments.folder.glob("*.csv*"))]
    if not spaces or arguments.seeds < 1:
        parser.error(f"need at least one seed, and .csv or .csv.gz files in {arguments.folder}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    largest, trial_ms = max(spaces, key=lambda space: len(space.times)), []

    def timed(space: Space, seed: int) -> list[float]:
        scores, spent = ours(space, seed, [])
        trial_ms.extend([spent] * (space is largest))
        return scores

    methods = {
        "random": random_search,
        "cold": timed,
        "warm": lambda space, seed: ours(space, seed, warm_starts(space, spaces))[0],
        "noisy": lambda space, seed: ours(space, seed, [], NOISE)[0],
    }
    if not arguments.no_tpe:
        methods["TPE cold"] = lambda space, seed: tpe(space, seed, [])
        methods["TPE warm"] = lambda space, seed: tpe(space, seed, warm_starts(space, spaces))
    print(f"{'evaluations':12}" + "".join(f"{budget:>16}" for budget in BUDGETS))
    means = {}
    for name, method in methods.items():
        by_seed = np.mean([[method(space, seed) for seed in range(arguments.seeds)] for space in spaces], axis=0)
        means[name], errors = by_seed.mean(axis=0), by_seed.std(axis=0) / math.sqrt(arguments.seeds)
        print(
            f"{name:12}" + "".join(f"{m:8.3f} ± {e:.3f}" for m, e in zip(means[name], errors, strict=True)), flush=True
        )
    print(f"{np.mean(trial_ms):.1f} ms of CPU a trial on {len(largest.times):,} candidates, set-up included")

    missed = [f"{name} under {target}" for name, target in TARGETS.items() if (means[name] < target).any()]
    missed += [f"{name} behind TPE" for name in TARGETS if (means[name] <= means.get(f"TPE {name}", 0)).any()]
    missed += [f"over {TRIAL_MS} ms a trial"] * bool(np.mean(trial_ms) > TRIAL_MS)
    print("missed: " + "; ".join(missed) if missed else "all targets met")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
