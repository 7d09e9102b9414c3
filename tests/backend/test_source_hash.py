"""Stored results stay current for as long as their code and launches do. The pinned digests are commit 5df047a's."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.backend.helpers import op_of
from warptune_compiler.backend import tuned_program
from warptune_compiler.core.index import Apply, Index
from warptune_compiler.core.targets import get_target
from warptune_compiler.scheduling.schedule import Schedule
from warptune_compiler.source_hash import source_hash

PINNED = json.loads((Path(__file__).parent / "first_version_hashes.json").read_text())
# Results of these must read as stale.
CHANGED_SINCE = {
    "rmsnorm",  # the host now converts its scalar
    *("softmax_long_rows", "divide_by_norm"),  # a precise division is now correctly rounded
}


def program_of(case):
    schedule = Schedule.from_json(case["schedule"])
    return tuned_program(op_of(case["spec"]), tuple(case["sizes"]), schedule, get_target(case["target"]))


@pytest.mark.parametrize("case", PINNED, ids=lambda case: case["source_hash"][:8])
def test_a_stored_schedule_gives_the_code_that_it_always_did(case):
    assert (program_of(case).source_hash == case["source_hash"]) == (case["spec"]["name"] not in CHANGED_SINCE)


def test_the_names_of_classes_and_fields_do_not_count(monkeypatch):
    program = program_of(PINNED[0])
    digest = source_hash("", "", program.launches, program.workspaces)
    launches = [SimpleNamespace(**vars(launch), another_field=1) for launch in program.launches]
    for launch in launches:
        launch.parameters = [SimpleNamespace(**vars(parameter)) for parameter in launch.parameters]
    for kind in (Index, Apply):
        monkeypatch.setattr(kind, "__repr__", lambda self: "other words")
    assert source_hash("", "", launches, program.workspaces) == digest


def test_every_field_of_a_launch_counts():
    launch = program_of(PINNED[0]).launches[0]
    others = {
        "name": "other",
        "grid": launch.grid + 1,
        "block": launch.block + 32,
        "cluster": launch.cluster * 2,
        "shared_bytes": launch.shared_bytes + 16,
        "parameters": launch.parameters[::-1],
        "overlaps_previous": not launch.overlaps_previous,
    }
    assert set(others) == set(vars(launch))
    launches = [launch, *(replace(launch, **{name: value}) for name, value in others.items())]
    assert len({source_hash("", "", [each], []) for each in launches}) == len(launches)
