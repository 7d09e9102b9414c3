"""What each release wrote opens whole, and gives working kernels. A folder here is named for its release."""

import contextlib
import json
import sqlite3
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

import warptune
from harness.fleet import STEADY, Fleet
from tests.language import oracle
from tests.language.data import random_array
from tests.language.programs import dtype_of, shape_of

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/bundle.json"))
KEPT = ("sizes", "schedule", "evidence", "estimate_us", "time_us", "generator")
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def looked_up(release, source):
    """Each spec's kernel for each target that it was tuned for, holding all that the release's bundle says of it."""
    paths, kernels = {warptune.Spec.load(path).key: path for path in release.glob("*.yaml")}, []
    for op in json.loads((release / "bundle.json").read_text())["ops"]:
        with warnings.catch_warnings(action="ignore", category=warptune.WarptuneWarning):  # it may be stale
            kernel = source.lookup(paths[op["op"]], op["target"], strict=True, require="estimated")
        found, wanted = ([[result[field] for field in KEPT] for result in r] for r in (kernel.results, op["results"]))
        assert found == wanted
        kernels.append((paths[op["op"]], kernel))
    assert {path for path, _ in kernels} == set(paths.values())
    return kernels


def test_its_bundle_gives_working_kernels(release):
    for path, kernel in looked_up(release, warptune.load_bundle(release / "bundle.json")):
        document, sizes = yaml.safe_load(path.read_text()), {"T": 300, "H": 1024}
        rng, types = np.random.default_rng(0), document["inputs"].values()
        inputs = [random_array(rng, dtype_of(text), shape_of(text, sizes), "normal") for text in types]
        oracle.assert_allowed(["y"], [kernel.emulate(*inputs)], oracle.expected(document, sizes, inputs))


def test_its_database_gives_the_same_kernels_and_every_job_and_trial(release, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "warptune.db")) as connection:
        connection.executescript((release / "database.sql").read_text())
        (jobs,), (trials,) = (connection.execute(f"SELECT count(*) FROM {t}").fetchone() for t in ("jobs", "trials"))
    with Fleet(tmp_path, **STEADY) as fleet, warptune.Client(fleet.serve().url, timeout=60) as client:
        looked_up(release, client)
        found = list(client.jobs())
        assert [job.state for job in found] == ["done"] * jobs
        assert sum(len(list(job.trials())) for job in found) == trials > 0
