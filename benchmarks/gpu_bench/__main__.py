"""Tune the benchmark set on this GPU, and time each case beside a copy of the same bytes and the peers."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from harness.host_device import HostDevice
from harness.journal import OUT_OF_TIME
from warptune_compiler.core.errors import WarptuneError
from warptune_compiler.core.targets import get_target
from warptune_tuner.evaluators.building import usable_cores
from warptune_tuner.evaluators.cuda_device import CudaDevice
from warptune_tuner.records import Budget

from ..cases import Case, choose
from .ahead import compile_ahead
from .peers import CUPY, PEERS, UNTUNED_PEERS
from .results import FOLDER, current_commit
from .run import Options, Platform, Run, write_report


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_bench", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="names of cases or workloads; all by default")
    add("--out", type=Path, default=FOLDER, help="folder for the results; a run resumes from it, or from the default")
    add("--seconds", type=float, default=3600, help="time limit of the run; no case starts that would pass it")
    add("--tune-seconds", type=float, default=10, help="budget of the search, for each case")
    add("--trials", type=int, help="most candidates for each case")
    add("--warm-seconds", type=float, help="time limit for compiling the peers; 40%% of the time left by default")
    add("--processes", type=int, default=min(usable_cores(), 15), help="that compile the peers at once")
    add("--skip-peers", nargs="*", choices=PEERS, metavar="PEER", help=f"leave out all of, or some of: {PEERS}")
    add("--defaults", action="store_true", help="time only the default schedules, beside the peers that are not tuned")
    add("--lock", type=Path, help="a file that another user of the GPU locks; nothing is timed until it is free")
    add("--again", action="store_true", help="also run the cases that are complete at this commit")
    add("--commit", help="what to record as the commit; by default git is asked")
    add("--ahead", metavar="TARGET", help="with no GPU: only compile what a run on this target will need first")
    add("--report", type=Path, metavar="JSON", help="only write the report and the chart of this results file")
    add("--rehearse", nargs="?", const="inductor", metavar="BACKEND", help="at toy sizes on the CPU; keeps no results")
    return parser


def _run_layer(options: Options, seconds: float) -> int:
    """The PyTorch backend's benchmark, after all the cases. Its own process can be stopped when the time is up."""
    command = [sys.executable, "-m", f"{__package__}.layer", f"--out={options.folder}", f"--commit={options.commit}"]
    try:
        return subprocess.run(command, timeout=max(seconds, 0)).returncode
    except subprocess.TimeoutExpired:
        print(f"No time was left for the Llama layer; `python -m {__package__}.layer` runs it alone.")
        return OUT_OF_TIME


def _run(args: argparse.Namespace) -> int:
    if args.report:
        print(write_report(json.loads(args.report.read_text()), args.report))
        return 0
    if args.ahead:
        print(f"{compile_ahead(choose(args.cases), get_target(args.ahead), args.processes)} programs are in the cache")
        return 0
    peers = UNTUNED_PEERS if args.defaults else PEERS
    settings = Budget(trials=args.trials or (3 if args.rehearse else None), seconds=args.tune_seconds)
    options = Options(
        cases=choose(args.cases),
        folder=args.out,
        resume_from=[FOLDER],
        commit=args.commit or ("a rehearsal" if args.rehearse else current_commit()),
        peers=[peer for peer in peers if args.skip_peers is None or (args.skip_peers and peer not in args.skip_peers)],
        settings=None if args.defaults else settings,
        seconds=args.seconds,
        warm_seconds=args.warm_seconds,
        processes=max(args.processes, 1),
        again=args.again,
        lock=args.lock,
    )
    if not args.rehearse:
        run, deadline = Run(options, Platform(CudaDevice, Case.load, "inductor")), time.monotonic() + args.seconds
        run.run()
        status = 1 if run.failed else OUT_OF_TIME if run.waiting else 0
        if args.cases or args.defaults or run.waiting:
            return status
        layer_status = _run_layer(options, deadline - time.monotonic())
        return status or layer_status
    with tempfile.TemporaryDirectory() as folder:
        options = replace(options, folder=Path(folder), resume_from=[], peers=[p for p in options.peers if p != CUPY])
        run = Run(options, Platform(HostDevice, Case.toy, args.rehearse))
        results = run.run()
    print("That was a rehearsal: its times mean nothing, and it kept no results.")
    return int(bool(run.failed) or any(case["failures"] for case in results.cases.values()))


def main(argv: list[str] | None = None) -> int:
    try:
        return _run(_parser().parse_args(argv))
    except (WarptuneError, ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
