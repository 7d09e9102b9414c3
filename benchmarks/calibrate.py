"""Fit the cost model's constants to measured trials, and score it on cases left out of the fit.

    python -m benchmarks.calibrate benchmarks/results/h100-sxm.trials.jsonl.gz

`make gpu-bench` writes such files. For each case the model picks among the schedules that were measured, as an
estimating job picks among those that it compiled. The printed constants belong in `warptune_tuner/cost.py`.
Exits with 1 if the target is missed.
"""

import argparse
import sys
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np
from scipy import optimize

from benchmarks import cases as benchmark_set
from benchmarks.trials import read_cases
from warptune_compiler.backend import Space, check_schedule
from warptune_compiler.core.errors import ScheduleError
from warptune_compiler.core.targets import Target, get_target
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.nvrtc import Resources
from warptune_tuner.cost import CONSTANTS, Constants, LaunchTerms, kernel_uses, launch_terms, launch_us

WITHIN, SHARE = 1.10, 0.86
FOLDS = 5  # each is left out of one fit
LEVEL_WEIGHT = 0.3  # of getting a case's overall level right, against the order of its schedules
CASE_WEIGHT = 30  # however many trials a case has
PULL = 0.1  # towards the starting values, which keeps constants that the data say little about sensible

# From data sheets and microbenchmarks. Every fit starts here, so that a case left out has had no say in it.
START = Constants(
    *(1.1, 0.4, 0.87, 0.96, 16, 0.1, 0.5, 48, 900, 0.99, 200, 1000, 0.1, 25, 1.1, 6, 2, 100, 1, 3, 4),
    *(0.3, 0.05, 0.02, 0.02, 0.05, 0.03, 0.01),
    *(0.5, 0.25, 2, 0.3, 8),
)
SHARES = ("overlap_gain", "write_efficiency", "read_efficiency", "prefetched_trip")  # none can pass 1


@dataclass
class Case:
    name: str
    target: Target
    launches: LaunchTerms  # of all trials, as arrays
    trials: np.ndarray  # that each launch belongs to
    times: np.ndarray

    def estimates(self, constants: Constants) -> np.ndarray:
        return np.bincount(self.trials, launch_us(self.launches, self.target, constants))

    def pick(self, constants: Constants) -> float:
        """The measured time of the model's choice, over the best measured time."""
        return self.times[self.estimates(constants).argmin()] / self.times.min()

    def residuals(self, constants: Constants) -> np.ndarray:
        estimates = self.estimates(constants)
        errors = np.log(estimates / self.times)
        # How slow a slow schedule is matters little, unless the model takes it for a fast one.
        weights = np.maximum(self.times.min() / self.times, estimates.min() / estimates) ** 4
        weights *= CASE_WEIGHT / weights.sum()
        level = np.average(errors, weights=weights)
        return np.append((errors - level) * np.sqrt(weights), LEVEL_WEIGHT * np.sqrt(weights.sum()) * level)


def load(path: Path) -> list[Case]:
    target, cases = get_target(path.name.split(".")[0]), []
    for name, entry in read_cases(path).items():
        task = benchmark_set.Case(entry["workload"], entry["sizes"]).load(entry["math"])
        op, space = task.op, Space(task.op, task.sizes, target)
        launches: list[LaunchTerms] = []
        trials: list[int] = []
        times: list[float] = []
        for trial in entry["trials"]:
            try:
                check_schedule(op, schedule := Schedule.from_json(trial["schedule"]), target)
            except ScheduleError:
                continue
            outlines = space.outline(schedule)
            uses = kernel_uses(outlines, [Resources(*r) for r in trial["resources"]], target)
            launches += launch_terms(outlines, target, uses)
            trials += [len(times)] * (len(launches) - len(trials))
            times.append(trial["time_us"])
        if len(times) > 1:
            cases.append(Case(name, target, LaunchTerms(*np.array(launches).T), np.array(trials), np.array(times)))
    return cases


def fit(cases: list[Case]) -> Constants:
    start = np.array(astuple(START))

    def constants(logs: np.ndarray) -> Constants:
        return Constants(*(start * np.exp(logs)).tolist())

    def residuals(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([*(case.residuals(constants(logs)) for case in cases), PULL * logs])

    highest = [-np.log(value) if name in SHARES else 2.5 for name, value in asdict(START).items()]
    options = {"bounds": (-2.5, highest), "loss": "soft_l1", "f_scale": 0.1, "ftol": 1e-3, "max_nfev": 15}
    return constants(optimize.least_squares(residuals, np.zeros(len(start)), **options).x)


def unsupported(cases: list[Case], constants: Constants) -> list[str]:
    """The constants that could be halved or doubled, and the fit would be under 1% worse."""

    def loss(trial: Constants) -> float:
        residuals = np.concatenate([case.residuals(trial) for case in cases])
        return float(np.sum(np.sqrt(1 + (residuals / 0.1) ** 2) - 1))

    least, values = loss(constants), asdict(constants)
    return [
        name
        for name, value in values.items()
        if all(loss(Constants(**values | {name: value * factor})) < 1.01 * least for factor in (0.5, 2))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+", help="each named TARGET.trials.jsonl.gz")
    cases = [case for path in parser.parse_args().files for case in load(path)]
    names = {case.name for case in cases}
    if len(names) < 2:
        parser.error("need at least two cases whose schedules this release still accepts")
    print(f"{'':40}{'':8}{'chosen / best':>20}{'estimate / time':>18}")
    print(f"{'case':40}{'trials':>8}{'left out':>10}{'shipped':>10}{'shipped, median':>18}")
    fold = {name: number % FOLDS for number, name in enumerate(sorted(names))}
    fits = {left: fit([case for case in cases if fold[case.name] != left]) for left in set(fold.values())}
    picks = []
    for case in cases:
        picks.append(case.pick(fits[fold[case.name]]))
        level = np.median(case.estimates(CONSTANTS) / case.times)
        row = f"{case.name:40}{len(case.times):8}{picks[-1]:10.3f}{case.pick(CONSTANTS):10.3f}{level:18.2f}"
        print(row, flush=True)
    share = np.mean(np.array(picks) <= WITHIN)
    print(f"\nwithin {WITHIN - 1:.0%} of the best in {share:.0%} of {len(cases)} cases left out (target {SHARE:.0%})\n")
    for name, value in asdict(fitted := fit(cases)).items():
        print(f"    {name}: float = {float(f'{value:.3g}')}")
    print(f"\nThe trials say little about {', '.join(unsupported(cases, fitted))}.")
    return int(share < SHARE)


if __name__ == "__main__":
    sys.exit(main())
