"""Time a 60-trial estimating job on rmsnorm at one size, then the same job again: python -m benchmarks.job_time

Both go over HTTP to a new `warptune serve`, with empty caches. Exits with 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.service.fleet import Fleet, until

SPEC = Path(__file__).parent.parent / "examples" / "rmsnorm.yaml"
TARGETS = {"first": 15.0, "again": 2.0}


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder, Fleet(folder, cache_dir=f"{folder}/cache") as fleet:
        fleet.serve()
        fleet.command("worker", "--estimate")
        until(lambda: fleet.get("/v1/workers")["items"])
        for name, target in TARGETS.items():
            began = time.perf_counter()
            job = fleet.wait(fleet.submit(document=SPEC.read_text(), sizes={"T": [8192]}, mode="estimate", trials=60))
            seconds = time.perf_counter() - began
            ending = job["error"] or f"stopped by {job['results'][0]['stop']}"
            print(f"{name}: {seconds:.2f} s (target {target:g}), {job['trials_done']} trials, {ending}")
            missed |= seconds > target or job["state"] != "done"
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
