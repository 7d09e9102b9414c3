"""Files of measured trials, `<target>.trials.jsonl.gz`: a line for each run of a case."""

from __future__ import annotations

import gzip
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

SUFFIX = ".trials.jsonl.gz"
Record = dict[str, Any]


def read_runs(path: Path) -> list[Record]:
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def encode_runs(runs: Iterable[Record]) -> bytes:
    lines = "".join(json.dumps(run, separators=(",", ":")) + "\n" for run in runs)
    return gzip.compress(lines.encode(), mtime=0)


def read_cases(path: Path) -> dict[str, Record]:
    """Each case with the trials of all its runs, and the fastest copy that any of them timed."""
    cases: dict[str, Record] = {}
    for run in read_runs(path):
        case = cases.setdefault(run["case"], {**run, "trials": []})
        case["trials"] += [trial for trial in run["trials"] if trial["time_us"]]
        case["copy_us"] = min(case["copy_us"], run["copy_us"])
    return {name: case for name, case in cases.items() if case["trials"]}
