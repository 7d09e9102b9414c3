"""Time an estimating job on rmsnorm at one size, then the same job again: python -m benchmarks.job_time

Both go over HTTP to a new `warptune serve`, with empty caches. Exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

from harness.fleet import Fleet, until

SPEC = Path(__file__).parent.parent / "examples" / "rmsnorm.yaml"
TARGETS = {"first": 15.0, "again": 2.0}
BUDGETS = (60, 110)  # a search may stall after half its budget, so only the second is sure to make 60 trials


def meets_targets(trials: int) -> bool:
    met = True
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, cache_dir=f"{folder}/cache") as fleet:
        fleet.serve()
        fleet.command("worker", "--estimate")
        until(lambda: fleet.get("/v1/workers")["items"])
        for name, target in TARGETS.items():
            began = time.perf_counter()
            submitted = fleet.submit(document=SPEC.read_text(), sizes={"T": [8192]}, mode="estimate", trials=trials)
            job = fleet.wait(submitted)
            seconds = time.perf_counter() - began
            ending = job["error"] or job["results"][0]["stop"]
            print(f"{name}: {seconds:.2f} s (target {target:g}), {job['trials_done']} of {trials} trials, {ending}")
            met &= seconds <= target and job["state"] == "done"
    return met


if __name__ == "__main__":
    sys.exit(False in [meets_targets(trials) for trials in BUDGETS])
