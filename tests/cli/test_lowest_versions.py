"""The oldest dependencies that pyproject.toml allows."""

import json
import re
import subprocess
import sys
import tomllib

import httpx
import pytest

import warptune
from harness.fleet import PATIENCE, ROOT, STEADY, Fleet

CALL = """
import sys, numpy, warptune
x = numpy.ones((41, 54, 40), "f4")
print(warptune.load_bundle("bundle.json").lookup(sys.argv[1], strict=True).emulate(x).min())
"""


@pytest.mark.long
def test_with_the_lowest_versions_it_tunes_serves_and_calls(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lowest = [re.sub(r">=([\w.]+).*", r"==\1", requirement) for requirement in project["dependencies"]]
    assert all("==" in requirement for requirement in lowest)
    python, spec = tmp_path / "env/bin/python", ROOT / "examples/small_row_sum.yaml"

    def call(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    call(sys.executable, "-m", "venv", "env")
    call(python, "-m", "pip", "install", "--quiet", "--no-compile", ROOT, *lowest)
    assert "tune" in call(python, "-m", "warptune_cli", "--help")
    assert "--trials" in call(python, "-m", "warptune_cli", "tune", "--help")
    with Fleet(tmp_path, python, **STEADY) as fleet:
        url = fleet.serve(workers=True).url
        job = json.loads(call(python, "-m", "warptune_cli", "tune", spec, "--trials", "12", "--server", url, "--json"))
        assert job["state"] == "done"
        call(python, "-m", "warptune_cli", "bundle", "-o", "bundle.json", "--server", url)
        key = warptune.Spec.load(spec).key
        for page in ("/", f"/jobs/{job['id']}", f"/ops/{key}", "/metrics", "/openapi.json"):
            httpx.get(url + page, trust_env=False, timeout=PATIENCE).raise_for_status()
    assert call(python, "-c", CALL, spec) == "40.0\n"
