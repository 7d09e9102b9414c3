"""Scans, top-k and bincount through `export`."""

import pytest

import warptune
from tests.backend.helpers import spec
from tests.sdk import exported

PROGRAM = "w, ids = topk(softmax(x, -1), 4)\nstarts = cumsum(bincount(ids.reshape(-1), 64), 0)\ny = cumsum(x, 0)"
SPEC = spec(PROGRAM, {"x": "f32[T, 64]"}, "w starts y", sizes={"T": [16384]})


@pytest.mark.long
def test_an_exported_launcher_builds_without_a_warning(tmp_path):
    library = exported.build(warptune.compile(SPEC, target="h100-sxm"), "route", tmp_path)
    assert exported.workspace_bytes(library, "route", 16384) >= 16384 * 4 * 8
