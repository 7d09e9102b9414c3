"""`make fuzz`: random kernels against the oracle, and damaged specs against the parser."""

import argparse
import contextlib
import dataclasses
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.language import random_cases, shared_data_programs, write_cases
from tests.language.mutations import damaged_spec
from tests.language.programs import library_document, random_document, row_wise_document
from tests.language.running import emulated, on_gpu
from tests.language.specs import check_printing
from warptune_compiler.core.errors import SpecError
from warptune_compiler.frontend import parse_spec, read_document
from warptune_compiler.graph.text import format_graph

PARSER_CASES_EACH = 10
CASES_FOR_EACH_OTHER = 10  # for each program with writes, and each batch-invariant one
KINDS = (random_document, random_document, library_document, row_wise_document, shared_data_programs.random_document)


def fuzz_parser(seed):
    """`accepted`, `refused`, or a report of what went wrong."""
    spec, sizes = damaged_spec(random.Random(seed))
    try:
        try:
            parsed = parse_spec(read_document(spec, "fuzz") if isinstance(spec, str | bytes) else spec, sizes)
        except SpecError as error:
            assert 0 < len(str(error).encode()) < 4000
            assert all(problem.message.encode() and problem.field.encode() for problem in error.errors)
            return "refused"
        again = parse_spec(read_document(json.dumps(parsed.document, allow_nan=False), "again"))
        assert (again.op.key, format_graph(again.op)) == (parsed.op.key, format_graph(parsed.op))
        assert again.document == parsed.document
        check_printing(parsed)
        return "accepted"
    except Exception:
        with contextlib.suppress(ValueError):  # an integer too long to print
            return f"parser seed {seed}: {spec!r:.2000}, sizes {sizes!r:.200}\n{traceback.format_exc(-3)}"
        return f"parser seed {seed}\n{traceback.format_exc(-3)}"


def _fuzz_kernel(seed, run, attempts, statements):
    """None, or a report that ends with the smallest failing case."""
    try:
        case = random_cases.draw(seed, statements=statements, programs=KINDS[seed % len(KINDS)])
    except Exception:
        return f"seed {seed} could not be drawn\n{traceback.format_exc(-3)}"
    case = dataclasses.replace(case, target=None) if run is on_gpu else case
    if random_cases.failure(case, run) is None:
        return None
    case = random_cases.shrink(case, run, attempts)
    error = "".join(traceback.format_exception(random_cases.failure(case, run), limit=-2))[-1500:]
    return f"seed {seed}\n{case.document['program']}{error}{json.dumps(dataclasses.asdict(case))}"


def _fuzz_writes(seed, run):
    try:
        write_cases.check_random_program(seed, run)
    except Exception:
        return f"seed {seed}\n{traceback.format_exc(-2)[-3000:]}"


def _fuzz_invariance(seed, run):
    case = random_cases.draw(seed, programs=KINDS[seed % len(KINDS)])
    try:
        random_cases.check_invariant(dataclasses.replace(case, target=None) if run is on_gpu else case, run)
    except Exception:
        return f"seed {seed}\n{case.document['program']}{traceback.format_exc(-2)[-1500:]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000, help="random kernels")
    parser.add_argument(
        "--parser-cases", type=int, help=f"damaged specs (default: {PARSER_CASES_EACH} for each kernel)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the first case; the others follow")
    parser.add_argument("--statements", type=int, default=9, help="the most in a program")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--failures", type=int, default=10, help="stop after this many")
    parser.add_argument("--shrink", type=int, default=80, help="attempts to make each failure smaller")
    parser.add_argument("--gpu", action="store_true", help="run on a GPU instead of in the emulator")
    parser.add_argument("--replay", type=Path, help="a file with the last line of a report")
    options = parser.parse_args()
    run = on_gpu if options.gpu else emulated
    if options.replay:
        random_cases.check(random_cases.Case(**json.loads(options.replay.read_text().strip().splitlines()[-1])), run)
        print("passed")
        return 0
    damaged = PARSER_CASES_EACH * options.cases if options.parser_cases is None else options.parser_cases
    kernels = partial(_fuzz_kernel, run=run, attempts=options.shrink, statements=options.statements)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WARPTUNE_CACHE_DIR"] = cache  # thousands of kernels would push the user's out of theirs
        failures = _campaign("damaged specs", fuzz_parser, damaged, 100, options)
        for what, function in {"programs with writes": _fuzz_writes, "batch-invariant ops": _fuzz_invariance}.items():
            failures += _campaign(what, partial(function, run=run), options.cases // CASES_FOR_EACH_OTHER, 1, options)
        failures += _campaign("kernels", kernels, options.cases, 1, options)
    return int(failures > 0)


def _campaign(what, function, count, chunk, options):
    start, done, failures = time.monotonic(), 0, 0
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        for outcome in pool.map(function, range(options.seed, options.seed + count), chunksize=chunk):
            done += 1
            if outcome not in (None, "accepted", "refused"):
                failures += 1
                print(f"\nFAILED {outcome}\n", flush=True)
            if failures >= options.failures or time.monotonic() - start > options.seconds:
                pool.shutdown(cancel_futures=True)
                break
            if done % (250 * chunk) == 0:
                print(f"{done:,} {what}", file=sys.stderr, flush=True)
    print(f"{done:,} of {count:,} {what} from seed {options.seed}: {failures} failed, {time.monotonic() - start:.0f} s")
    return failures


if __name__ == "__main__":
    sys.exit(main())
