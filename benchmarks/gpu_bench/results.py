"""The files of a run: `<target>.json`, and the trials that calibrate the cost model."""

from __future__ import annotations

import gzip
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from warptune_runtime.paths import write_atomically

from ..cases import CASES

FORMAT = 1
FOLDER = Path(__file__).resolve().parent.parent / "results"
Record = dict[str, Any]


class Results:
    """Starts from the first of `sources` that has this target. Each case keeps the commit that it was measured at."""

    def __init__(self, folder: Path, target: str, header: Record, sources: Sequence[Path]) -> None:
        self.path, self.header = folder / f"{target}.json", {"format": FORMAT, "target": target, **header}
        self.cases: dict[str, Record] = {}
        self.trials: dict[str, Record] = {}
        for source in sources:
            if (path := source / self.path.name).exists():
                self.cases = {case["case"]: case for case in json.loads(path.read_text())["cases"]}
                if (trials := path.with_suffix(".trials.jsonl.gz")).exists():
                    lines = map(json.loads, gzip.decompress(trials.read_bytes()).splitlines())
                    self.trials = {line["case"]: line for line in lines}
                break

    def is_done(self, name: str, peers: Sequence[str]) -> bool:
        case = self.cases.get(name)
        return bool(case and case["commit"] == self.header["commit"] and set(peers) <= set(case["peers_us"]))

    def add(self, record: Record) -> None:
        self.cases[record["case"]] = {**record, "commit": self.header["commit"]}
        self.save()

    def add_trials(self, trials: Record) -> None:
        self.trials[trials["case"]] = trials
        self.save()

    def document(self) -> Record:
        order = {case.name: position for position, case in enumerate(CASES)}
        return {
            **self.header,
            "cases": sorted(self.cases.values(), key=lambda case: order.get(case["case"], len(order))),
        }

    def save(self) -> None:
        lines = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in self.trials.values())
        files = {
            self.path: (json.dumps(self.document(), indent=1) + "\n").encode(),
            self.path.with_suffix(".trials.jsonl.gz"): gzip.compress(lines.encode(), mtime=0),
        }
        for path, data in files.items():
            if not write_atomically(path, data):
                raise OSError(f"cannot write {path}")
