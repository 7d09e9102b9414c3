"""Time from spec text to CUDA source, and to each refusal of a limit: `python -m benchmarks.compile_time [WORD]`.

Times are CPU seconds. Each compilation runs in a process of its own that has compiled only a warm-up op, so imports
are not counted and no cache has seen the op. A word runs only the growing programs whose names hold it.
Exits with 1 if a target is missed.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness.large_specs import GROWING
from harness.over_limits import OVER
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.errors import SpecError
from warptune_compiler.core.targets import DEFAULT_TARGET, get_target
from warptune_compiler.frontend import parse_spec, read_document

EXAMPLES = Path(__file__).parents[1] / "examples"
MEDIAN_MS, GROWTH, REFUSAL_SECONDS, REFUSAL_MB = 50, 15, 1, 200

Costs = tuple[float, float]


def compile_text(text: str) -> Costs:
    """Milliseconds to the graph, and to the source."""
    start = time.process_time()
    op, target = parse_spec(read_document(text, "spec")).op, get_target(DEFAULT_TARGET)
    parsed = time.process_time()
    sizes = op.combinations[-1]
    tuned_program(op, sizes, Space(op, sizes, target).default, target)
    return 1e3 * (parsed - start), 1e3 * (time.process_time() - start)


def refuse(name: str) -> Costs:
    """Seconds to the refusal, and the megabytes by which the process grew."""
    source, start, before = OVER[name][0], time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        parse_spec(read_document(source, "spec") if isinstance(source, str) else source)
    except SpecError:
        return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    raise AssertionError(f"{name} was accepted")


def warm_up() -> None:
    """A fork copies each page at its first use, some 1,900 faults that no user pays. This takes them first."""
    gc.collect()
    compile_text("inputs:\n  a: f16[7, 96]\nprogram: b = a / sum(a, 1, keepdims=True)\noutputs: b")


def in_fork(function: Callable[[str], Costs], argument: str, repeats: int = 3) -> Costs:
    with multiprocessing.get_context("fork").Pool(1, warm_up, maxtasksperchild=1) as pool:
        return min((pool.apply(function, (argument,)) for _ in range(repeats)), key=sum)


def examples_are_quick() -> bool:
    times = {path.stem: in_fork(compile_text, path.read_text()) for path in sorted(EXAMPLES.glob("*.yaml"))}
    parse, median = (statistics.median(column) for column in zip(*times.values(), strict=True))
    slowest = max(times, key=lambda name: times[name][1])
    print(f"{len(times)} examples: median {median:.1f} ms to source (target {MEDIAN_MS}), {parse:.1f} ms to the graph")
    print(f"slowest: {slowest}, {times[slowest][1]:.0f} ms\n")
    return median <= MEDIAN_MS


def growth_is_linear(word: str) -> bool:
    print(f"{'program':<24}{'length':>7}{'time':>11}{'10 x as long':>14}   ratio (target {GROWTH})")
    ratios = []
    for name, (length, make) in GROWING.items():
        if word in name:
            short, long = (in_fork(compile_text, json.dumps(make(n)), 2)[1] for n in (length, 10 * length))
            ratios.append(long / short)
            print(f"{name:<24}{length:>7}{short:>8.0f} ms{long:>11.0f} ms{ratios[-1]:>8.1f}", flush=True)
    return max(ratios, default=0) <= GROWTH


def refusals_are_cheap() -> bool:
    refusals, met = {name: in_fork(refuse, name, 1) for name in OVER}, True
    print()
    for column, (unit, target) in enumerate([("s", REFUSAL_SECONDS), ("MB", REFUSAL_MB)]):
        worst, name = max((cost[column], name) for name, cost in refusals.items())
        print(f"worst of {len(refusals)} refusals: {worst:.2f} {unit} (target {target}), for {name}")
        met &= worst <= target
    return met


def main(word: str = "") -> int:
    warm_up()
    met = [growth_is_linear(word)] if word else [examples_are_quick(), growth_is_linear(word), refusals_are_cheap()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
