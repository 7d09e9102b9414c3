"""The files of a run: `<target>.json`, and the trials that calibrate the cost model."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from warptune_runtime.paths import write_atomically

from ..cases import ALL_CASES
from ..trials import SUFFIX, Record, encode_runs, read_runs

FORMAT = 1
FOLDER = Path(__file__).resolve().parent.parent / "results"
NOT_WARMED = "not warmed in time"


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.run(
            command, cwd=Path(__file__).parent, capture_output=True, text=True, check=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise ValueError("git does not know this folder's commit; give it with --commit") from None


class Results:
    """Starts from what `sources` have for this target. Each case keeps the commit that it was measured at.

    A case's latest figures replace its earlier ones, and the first source wins. Trials are only ever added to.
    """

    def __init__(self, folder: Path, target: str, header: Record, sources: Sequence[Path]) -> None:
        self.path, self.header = folder / f"{target}.json", {"format": FORMAT, "target": target, **header}
        self.cases: dict[str, Record] = {}
        self.runs: list[Record] = []
        for source in reversed([folder, *sources]):
            if (path := source / self.path.name).exists():
                self.cases |= {case["case"]: case for case in json.loads(path.read_text())["cases"]}
            if (path := source / (target + SUFFIX)).exists():
                self.runs += [run for run in read_runs(path) if run not in self.runs]

    def is_done(self, name: str, peers: Sequence[str], tuned: bool = True) -> bool:
        """A peer that failed would fail again, unless it only ran out of time."""
        case = self.cases.get(name)
        if not case or case["commit"] != self.header["commit"] or (tuned and not case["tuned_us"]):
            return False
        return all(peer in case["peers_us"] or case["failures"].get(peer, NOT_WARMED) != NOT_WARMED for peer in peers)

    def add(self, record: Record) -> None:
        self.cases[record["case"]] = {**record, "commit": self.header["commit"]}
        self.save()

    def add_trials(self, run: Record) -> None:
        self.runs.append({**run, "commit": self.header["commit"]})
        self.save()

    def document(self) -> Record:
        order = {case.name: position for position, case in enumerate(ALL_CASES)}
        return {
            **self.header,
            "cases": sorted(self.cases.values(), key=lambda case: order.get(case["case"], len(order))),
        }

    def save(self) -> None:
        files = {
            self.path: (json.dumps(self.document(), indent=1) + "\n").encode(),
            self.path.with_suffix(SUFFIX): encode_runs(self.runs),
        }
        for path, data in files.items():
            if not write_atomically(path, data):
                raise OSError(f"cannot write {path}")
