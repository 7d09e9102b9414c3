"""Time from spec text to CUDA source, and to each refusal of a limit: `python -m benchmarks.compile_time`.

Times are CPU seconds. Each compilation runs in a fresh fork of a process that has compiled only a warm-up op, so
imports are not counted and no cache has seen the op. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import gc
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.language.test_limits import OVER
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.targets import DEFAULT_TARGET, get_target

EXAMPLES = Path(__file__).parents[1] / "examples"
MEDIAN_MS, GROWTH, REFUSAL_SECONDS, REFUSAL_MB = 50, 1.5, 1, 200
LENGTHS = (50, 100, 250, 500)

# Statement k of each kind of long program; v0 and v1 are given.
SHAPES: dict[str, Callable[[int], str]] = {
    "chain": lambda k: f"v{k - 1} * {1 + k / 1000} + w",
    "heavy reuse": lambda k: f"v{k - 1} * v{k - 2} + v{k - 1} * v{k // 2}",
    "reductions": lambda k: f"v{k - 1} - mean(v{k - 2}, -1, keepdims=True)" if k % 10 == 0 else f"v{k - 1} * v{k - 2}",
    "views": lambda k: f"v{k - 1}[:, ::-1] + v{k - 1}" if k % 10 == 0 else f"v{k - 1} * v{k - 2}",
    "shifts": lambda k: f"v{k - 1}[:, 1:] + v{k - 1}[:, :-1]" if k % 10 == 0 else f"v{k - 1} * v{k - 1}",
}


def long_spec(shape: str, length: int) -> str:
    lines = ["v0 = f32(x)", "v1 = v0 + w", *(f"v{k} = {SHAPES[shape](k)}" for k in range(2, length))]
    header = "inputs:\n  x: bf16[T, 4096]\n  w: f32[4096]\nsizes: {T: [64]}\n"
    return f"{header}outputs: v{length - 1}\nprogram: |\n" + "".join(f"  {line}\n" for line in lines)


def compile_text(text: str) -> tuple[float, float]:
    """Milliseconds to the graph, and to the source."""
    start = time.process_time()
    op, target = parse_spec(read_document(text, "spec")).op, get_target(DEFAULT_TARGET)
    parsed = time.process_time()
    sizes = op.combinations[-1]
    tuned_program(op, sizes, Space(op, sizes, target).default, target)
    return 1e3 * (parsed - start), 1e3 * (time.process_time() - start)


def refuse(name: str) -> tuple[float, float]:
    """Seconds to the refusal, and the megabytes by which the process grew."""
    source, start, before = OVER[name][0], time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    try:
        parse_spec(read_document(source, "spec") if isinstance(source, str) else source)
    except SpecError:
        return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    raise AssertionError(f"{name} was accepted")


def in_fork(function: Callable[[str], Any], argument: str, repeats: int = 3) -> Any:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        return min((pool.apply(function, (argument,)) for _ in range(repeats)), key=sum)


def main() -> int:
    compile_text("inputs:\n  a: f16[7, 96]\nprogram: b = a / sum(a, 1, keepdims=True)\noutputs: b")
    gc.freeze()
    times = {path.stem: in_fork(compile_text, path.read_text()) for path in sorted(EXAMPLES.glob("*.yaml"))}
    parse, median = (statistics.median(column) for column in zip(*times.values(), strict=True))
    slowest = max(times, key=lambda name: times[name][1])
    print(f"{len(times)} examples: median {median:.1f} ms to source (target {MEDIAN_MS}), {parse:.1f} ms to the graph")
    print(f"slowest: {slowest}, {times[slowest][1]:.0f} ms\n")
    missed = median > MEDIAN_MS

    print(f"{'statements':<14}" + "".join(f"{length:>11}" for length in LENGTHS) + "   growth per statement")
    for shape in SHAPES:
        row = [in_fork(compile_text, long_spec(shape, length), 1)[1] for length in LENGTHS]
        growth = (row[-1] / LENGTHS[-1]) / (row[0] / LENGTHS[0])
        print(
            f"{shape:<14}" + "".join(f"{ms:>8.0f} ms" for ms in row) + f"   {growth:.2f} (target {GROWTH})", flush=True
        )
        missed |= growth > GROWTH

    refusals = {name: in_fork(refuse, name, 1) for name in OVER}
    print()
    for column, (unit, target) in enumerate([("s", REFUSAL_SECONDS), ("MB", REFUSAL_MB)]):
        worst, name = max((cost[column], name) for name, cost in refusals.items())
        print(f"worst of {len(refusals)} refusals: {worst:.2f} {unit} (target {target}), for {name}")
        missed |= worst > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
