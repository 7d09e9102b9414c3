"""What the default schedules do to memory, with no GPU: from their machine code and from sampled, emulated blocks.

    python -m benchmarks.counters                  the benchmark set, then every workload
    python -m benchmarks.counters softmax rope     those cases or workloads

It exits with 1 if a case of the benchmark set misses a target. The workloads' rows are for information.
"""

from __future__ import annotations

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.cases import CASES, EXAMPLES, Case
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.errors import WarptuneError
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS, Target
from warptune_runtime.machine_code import MISSING, find_nvdisasm
from warptune_runtime.profile import BUSY_BYTES, Profile, profile_program

COALESCED = 2 / 3  # a warp's 64 contiguous bytes, over three sectors

# The targets that differ between cases.
PHASES_DIFFER = {"misaligned_add", "middle_axis_sum"}
READS_TWICE = {"batchnorm"}
ONE_LAUNCH = {"small_row_sum", "add_rmsnorm"}

HEADER = " " * 30 + "       MB  regs local  wide coal. sector banks traffic   blocks instr.  "
LEGEND = """\
MB       the least traffic: what is read of each input, once, and each output
local    bytes of stack and spills, plus instructions that touch local memory
wide     share of the large tensors' bytes that move 16 at a time (narrower types: as many elements as the widest)
coal.    share of each warp request's sectors that it uses, for the worst large tensor
sector   share of a block's distinct sectors that it uses, for loads
banks    ways of the worst shared-memory access
traffic  sectors of each block plus repeated requests, over the least; a tensor under half of L2 counts once
blocks   of the smallest launch that does much of the work
instr.   instructions issued for each element of the largest tensor

These are counts, not times."""


def misses(workload: str, figures: Profile, target: Target) -> list[str]:
    wide = figures.wide >= 0.9
    if workload in PHASES_DIFFER:
        wide |= figures.widest_tensor >= 0.9 and figures.coalesced >= COALESCED
    allowed = figures.least_bytes + figures.largest_input * (workload in READS_TWICE)
    targets = {
        "local": figures.local_bytes == 0,
        "wide": wide and figures.has_wide_loads,
        "sector": figures.sector_use >= 0.9,
        "banks": figures.bank_conflicts <= 2,
        "traffic": figures.moved_bytes <= 1.1 * allowed,
        "blocks": figures.blocks >= target.sm_count or figures.least_bytes < BUSY_BYTES,
        "launches": figures.launches == 1 or workload not in ONE_LAUNCH,
    }
    return [name for name, met in targets.items() if not met]


def row(case: Case, math: str, target: Target) -> tuple[str, bool]:
    """The case's line of the table, and whether it meets every target."""
    try:
        task = case.load(math)
        schedule = Space(task.op, task.sizes, target).default
        f = profile_program(tuned_program(task.op, task.sizes, schedule, target), task.op, task.sizes, target)
    except Exception as error:  # one broken case must not hide the others
        kind = "" if isinstance(error, WarptuneError) else f"{type(error).__name__}: "
        return f"{case.name:30}FAILED {kind}{str(error).splitlines()[0] if str(error) else ''}", False
    missed = misses(case.workload, f, target)
    line = (
        f"{case.name:30}{f.least_bytes / 1e6:9.2f}{f.registers:6}{f.local_bytes:6}{f.wide:6.0%}{f.coalesced:6.0%}"
        f"{f.sector_use:7.0%}{f.bank_conflicts:6}{f.traffic:8.2f}{f.blocks:9}{f.instructions:7.1f}  "
        + " + ".join(kernel.strategy for kernel in schedule.kernels)
    )
    return line + (f"  MISSES {', '.join(missed)}" if missed else ""), not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="cases or workloads; all by default")
    parser.add_argument("--target", default=DEFAULT_TARGET, choices=TARGETS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    workloads = [Case(path.stem) for path in sorted(EXAMPLES.glob("*.yaml"))]
    if unknown := set(options.names) - {case.name for case in (*CASES, *workloads)}:
        parser.error(f"no case or workload is called {', '.join(sorted(unknown))}")
    if find_nvdisasm() is None:
        parser.error(MISSING)
    status = 0
    with ProcessPoolExecutor(max(options.jobs, 1)) as pool:
        for title, cases, math in (("benchmark set", CASES, "fast"), ("workloads", workloads, "precise")):
            chosen = [case for case in cases if not options.names or {case.name, case.workload} & set(options.names)]
            if not chosen:
                continue
            print(f"{title}, math: {math}, {options.target}\n{HEADER}strategies")
            passed = 0
            for line, met in pool.map(partial(row, math=math, target=TARGETS[options.target]), chosen):
                print(line, flush=True)
                passed += met
            print(f"{passed} of {len(chosen)} meet every target\n")
            status |= cases is CASES and passed < len(chosen)
    print(LEGEND)
    return status


if __name__ == "__main__":
    sys.exit(main())
