"""How long a new process takes to import warptune, and then to make its first launch from warm caches.

python -m benchmarks.startup

The launches go to the stand-in driver, so a real driver's own start is not in the figures. Python's bytecode counts as
one of the caches, since pip compiles it when it installs a wheel.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

RUNS = 9
SPEC = os.path.join(os.path.dirname(__file__), "..", "examples", "rmsnorm.yaml")


def clocks() -> tuple[float, float]:
    """The process's own CPU time suffers less from a busy machine, but leaves out waiting for the service."""
    return time.perf_counter(), time.process_time()


def first_launch(source: str) -> None:
    """Runs in the new process. `source` is a service's URL or a bundle's path."""
    start = clocks()
    import warptune

    imported = clocks()
    kernel = (warptune.Client if "://" in source else warptune.load_bundle)(source).lookup(SPEC, strict=True)
    found = clocks()
    from harness.arrays import BASE, Interfaced

    facts = [((64, 4096), "<V2"), ((4096,), "<V2"), ((64, 4096), "<V2"), ((64, 1), "<f4")]
    x, g, y, r = (Interfaced(BASE + (i << 30), *fact) for i, fact in enumerate(facts))
    kernel(x, g, out=(y, r))
    spans = [(start, imported), (imported, found), (imported, clocks())]
    print(json.dumps([[end[clock] - begin[clock] for begin, end in spans] for clock in (0, 1)]))


def main() -> None:
    from harness import standin
    from harness.fleet import Fleet

    with tempfile.TemporaryDirectory() as home, Fleet(home) as fleet:
        os.environ["WARPTUNE_HOME"], bundle = home, f"{home}/bundle.json"
        for command in (["tune", SPEC, "--trials", "8"], ["bundle", "-o", bundle], ["warm", bundle]):
            subprocess.run([sys.executable, "-m", "warptune_cli", *command], check=True, capture_output=True)
        environment = standin.environment(f"{home}/driver")
        environment |= {"PYTHONPYCACHEPREFIX": f"{home}/bytecode", "PYTHONDONTWRITEBYTECODE": ""}
        print(f"median of {RUNS}, seconds   import (target 0.4)   then a kernel (0.3)   or its first launch")
        for name, source in [("bundle", bundle), ("service", fleet.serve().url)]:
            command = [sys.executable, "-m", "benchmarks.startup", source]
            runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(RUNS + 1)][1:]
            for clock, kind in enumerate(("wall", "CPU")):
                medians = map(statistics.median, zip(*(run[clock] for run in runs), strict=True))
                print(f"{f'{name}, {kind}':<20}" + "".join(f"{seconds:22.3f}" for seconds in medians))


if __name__ == "__main__":
    first_launch(sys.argv[1]) if sys.argv[1:] else main()
