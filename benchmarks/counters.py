"""What the default schedules do to memory, with no GPU: from their machine code and from sampled, emulated blocks.

    python -m benchmarks.counters                  the benchmark set, then every workload
    python -m benchmarks.counters softmax rope     those cases or workloads

It exits with 1 if a case of the benchmark set misses a target. The workloads' rows are for information.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from benchmarks.cases import CASES, EXAMPLES, Case
from harness.machine_code import find_nvdisasm, local_accesses, opcodes, widest_load
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.errors import WarptuneError
from warptune_compiler.core.targets import DEFAULT_TARGET, TARGETS, Target
from warptune_compiler.executable import Call, Program
from warptune_compiler.graph.op import Op, Sizes
from warptune_runtime.counters import Flow, LaunchCounters, count
from warptune_runtime.nvrtc import compile_program

SAMPLES = 10
LARGE = 1 / 16  # of the op's largest tensor
BUSY_BYTES = 4_000_000
COALESCED = 2 / 3  # a warp's 64 contiguous bytes, over three sectors

# The targets that differ between cases.
PHASES_DIFFER = {"misaligned_add", "middle_axis_sum"}
READS_TWICE = {"batchnorm"}
ONE_LAUNCH = {"small_row_sum", "add_rmsnorm"}

HEADER = " " * 30 + "       MB  regs local  wide coal. sector banks traffic   blocks  "
LEGEND = """\
MB       the least traffic: what is read of each input, once, and each output
local    bytes of stack and spills, plus instructions that touch local memory
wide     share of the large tensors' bytes that move 16 at a time (narrower types: as many elements as the widest)
coal.    share of each warp request's sectors that it uses, for the worst large tensor
sector   share of a block's distinct sectors that it uses, for loads
banks    ways of the worst shared-memory access
traffic  sectors of each block plus repeated requests, over the least; a tensor under half of L2 counts once
blocks   of the smallest launch that does much of the work"""


@dataclass(frozen=True)
class Figures:
    least_bytes: float
    registers: int
    local: int
    wide: float
    widest_tensor: float  # `wide`, for the best large tensor
    has_wide_loads: bool  # the machine code has loads as wide as the trace does
    coalesced: float
    sector_use: float
    bank_conflicts: int
    traffic: float
    largest_input: float
    blocks: int
    launches: int


def measure(program: Program, op: Op, sizes: Sizes, target: Target) -> Figures:
    cubin = compile_program(program)
    code = opcodes(cubin.image)
    launches = count(program, op, Call.tuned(op, sizes), SAMPLES)
    tensors = launches[0].tensors

    def flows(numbers: Iterable[int], within: Sequence[LaunchCounters] = launches, stores: bool = True) -> list[Flow]:
        chosen = [launch.tensors[number] for number in numbers for launch in within]
        return [tensor.loads for tensor in chosen] + [tensor.stores for tensor in chosen if stores]

    def total(field: str, chosen: Iterable[Flow]) -> float:
        return sum(getattr(flow, field) for flow in chosen)

    def share(part: str, whole: str, chosen: Sequence[Flow]) -> float:
        return total(part, chosen) / total(whole, chosen) if total(whole, chosen) else 1

    def traffic(within: Sequence[LaunchCounters]) -> float:
        moved = [(total("traffic", flows([number], within)), tensor.nbytes) for number, tensor in enumerate(tensors)]
        return sum(min(seen, nbytes) if nbytes < target.l2_bytes / 2 else seen for seen, nbytes in moved)

    least = [min(tensors[number].nbytes, total("used", flows([number]))) for number in range(len(op.inputs))]
    least += [tensor.nbytes for tensor in tensors[len(op.inputs) : len(op.tensors)]]
    large = [number for number, nbytes in enumerate(least) if nbytes >= LARGE * max(least)]
    elements = 16 // max(tensors[number].itemsize for number in large)

    def wide(numbers: Sequence[int]) -> float:
        accesses = [
            (nbytes, width >= elements * tensors[number].itemsize)
            for number in numbers
            for flow in flows([number])
            for width, nbytes in flow.by_width.items()
        ]
        return sum(nbytes for nbytes, is_wide in accesses if is_wide) / sum(nbytes for nbytes, _ in accesses)

    def widest_traced(launch: LaunchCounters) -> int:
        return max((width for flow in flows(large, [launch], stores=False) for width in flow.by_width), default=0)

    busy = [launch for launch in launches if traffic([launch]) >= min(BUSY_BYTES, traffic(launches) / 4)]
    return Figures(
        least_bytes=sum(least),
        registers=max(kernel.registers for kernel in cubin.resources.values()),
        local=sum(r.stack_bytes + r.spill_bytes + local_accesses(code[name]) for name, r in cubin.resources.items()),
        wide=wide(large),
        widest_tensor=max(wide([number]) for number in large),
        has_wide_loads=all(widest_load(code[launch.name]) >= widest_traced(launch) for launch in launches),
        coalesced=min(share("requested", "requested_sectors", flows([number])) for number in large),
        sector_use=min(share("used", "sectors", flows(n, stores=False)) for n in (large, range(len(tensors)))),
        bank_conflicts=max(launch.bank_conflicts for launch in launches),
        traffic=traffic(launches),
        largest_input=max(least[: len(op.inputs)], default=0),
        blocks=min(launch.blocks for launch in busy or launches),
        launches=len(launches),
    )


def misses(workload: str, figures: Figures, target: Target) -> list[str]:
    wide = figures.wide >= 0.9
    if workload in PHASES_DIFFER:
        wide |= figures.widest_tensor >= 0.9 and figures.coalesced >= COALESCED
    allowed = figures.least_bytes + figures.largest_input * (workload in READS_TWICE)
    targets = {
        "local": figures.local == 0,
        "wide": wide and figures.has_wide_loads,
        "sector": figures.sector_use >= 0.9,
        "banks": figures.bank_conflicts <= 2,
        "traffic": figures.traffic <= 1.1 * allowed,
        "blocks": figures.blocks >= target.sm_count or figures.least_bytes < BUSY_BYTES,
        "launches": figures.launches == 1 or workload not in ONE_LAUNCH,
    }
    return [name for name, met in targets.items() if not met]


def row(case: Case, math: str, target: Target) -> tuple[str, bool]:
    """The case's line of the table, and whether it meets every target."""
    try:
        task = case.load(math)
        schedule = Space(task.op, task.sizes, target).default
        f = measure(tuned_program(task.op, task.sizes, schedule, target), task.op, task.sizes, target)
    except Exception as error:  # one broken case must not hide the others
        kind = "" if isinstance(error, WarptuneError) else f"{type(error).__name__}: "
        return f"{case.name:30}FAILED {kind}{str(error).splitlines()[0] if str(error) else ''}", False
    missed = misses(case.workload, f, target)
    line = (
        f"{case.name:30}{f.least_bytes / 1e6:9.2f}{f.registers:6}{f.local:6}{f.wide:6.0%}{f.coalesced:6.0%}"
        f"{f.sector_use:7.0%}{f.bank_conflicts:6}{f.traffic / f.least_bytes:8.2f}{f.blocks:9}  "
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
        parser.error("nvdisasm is missing; install it with: pip install 'nvidia-cuda-nvdisasm>=13,<14'")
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
