"""The default schedules of ops from real models, against `graph_targets.yaml`. These are counts, not times.

    python -m benchmarks.graph_targets                    all of benchmarks/graphs/
    python -m benchmarks.graph_targets adaln_backward     those graphs

It exits with 1 if a graph misses a target, or takes over 500 ms of CPU time from spec to CUDA.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Mapping
from pathlib import Path

import yaml

from benchmarks.cases import Case
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import get_target
from warptune_runtime.machine_code import MISSING, find_nvdisasm
from warptune_runtime.profile import profile_program

TARGET = get_target("h100-sxm")
BOUNDS: dict[str, dict[str, float]] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
MOST_COMPILE_MS = 500
COLUMNS = {"launches": "d", "traffic": ".3f", "coalesced": ".2f", "local_bytes": "d", "compile_ms": ".0f"}


def figures(name: str) -> tuple[dict[str, float], str]:
    """And the default schedule's strategies."""
    start = time.process_time()
    task = Case(name).load("precise")
    schedule = Space(task.op, task.sizes, TARGET).default
    program = tuned_program(task.op, task.sizes, schedule, TARGET)
    found = {"compile_ms": (time.process_time() - start) * 1000}
    profile = profile_program(program, task.op, task.sizes, TARGET)
    found |= {column: getattr(profile, column) for column in COLUMNS if column not in found}
    return found, " + ".join(kernel.strategy for kernel in schedule.kernels)


def misses(found: Mapping[str, float], bounds: Mapping[str, float]) -> list[str]:
    return [
        f"{column} {bound}"
        for column, bound in {**bounds, "compile_ms": MOST_COMPILE_MS}.items()
        if (found[column] < bound if column == "coalesced" else found[column] > bound)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="graphs; all by default")
    names = parser.parse_args().names or list(BOUNDS)
    if unknown := set(names) - set(BOUNDS):
        parser.error(f"no graph is called {', '.join(sorted(unknown))}")
    if find_nvdisasm() is None:
        parser.error(MISSING)
    print(" " * 30 + "".join(f"{column:>12}" for column in COLUMNS) + "  strategies")
    passed = 0
    for name in names:
        found, strategies = figures(name)
        missed = misses(found, BOUNDS[name])
        cells = "".join(f"{found[column]:12{form}}" for column, form in COLUMNS.items())
        print(f"{name:30}{cells}  {strategies}" + (f"  MISSES {', '.join(missed)}" if missed else ""), flush=True)
        passed += not missed
    print(f"{passed} of {len(names)} meet every target on {TARGET.name}. These are counts, not times on a GPU.")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
