"""Real servers, workers and installations."""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import warnings
import zipfile

import httpx
import numpy as np
import pytest

import warptune
from harness.needs import require
from tests.cli.running import pretend_an_upgrade
from tests.cli.running import warptune_command as run
from tests.sdk.specs import BF16, EXAMPLES, normal, rmsnorm
from tests.service.fleet import Fleet

ROOT = EXAMPLES.parent


def curl(url, body):
    require(shutil.which("curl"), "needs curl")
    command = ["curl", "-sS", "--noproxy", "*", "-H", "Content-Type: application/json", "-d", "@-", url]
    return json.loads(subprocess.run(command, input=json.dumps(body), capture_output=True, text=True).stdout)


def test_posted_ops_are_tuned_survive_a_restart_and_match_numpy(tmp_path):
    specs = {name: warptune.Spec.load(EXAMPLES / f"{name}.yaml") for name in ("small_row_sum", "rmsnorm", "bias_gelu")}
    with Fleet(tmp_path) as fleet:
        first = fleet.serve(workers=True)
        jobs = [curl(f"{first.url}/v1/jobs", {"spec": spec.document, "trials": 3}) for spec in specs.values()]
        bad = curl(f"{first.url}/v1/jobs", {"spec": specs["rmsnorm"].document | {"program": "y = r = z"}})
        assert (bad["status"], bad["errors"][0]["line"]) == (422, 1)
        with warptune.Client(first.url) as client:
            assert [client.job(job["id"]).wait(timeout=300).state for job in jobs] == ["done"] * 3
        first.send_signal(signal.SIGTERM)
        assert first.wait(60) == 0

        url = fleet.serve().url
        with warptune.Client(url, timeout=60) as client, warnings.catch_warnings(action="error"):
            kernels = {name: client.lookup(spec, require="estimated") for name, spec in specs.items()}
        assert (
            run("bundle", "-o", "-", "--server", url).out == run("bundle", "-o", "-", "--db", _db(tmp_path)).out != ""
        )

    x = normal(41, 54, 40)
    np.testing.assert_allclose(kernels["small_row_sum"].emulate(x), x.sum(2, keepdims=True), atol=1e-5)
    g = normal(4096, dtype=BF16, seed=1)
    for rows in (0, 1, 3, 70):
        x = normal(rows, 4096, dtype=BF16)
        for found, expected in zip(kernels["rmsnorm"].emulate(x, g), rmsnorm(x, g), strict=True):
            np.testing.assert_allclose(found.astype(np.float64), expected, rtol=0.008)
    # The real size takes half a gigabyte: `test_bias_gelu_at_its_real_size` has it.
    small = warptune.Spec.load(specs["bias_gelu"], {"T": 3})
    check_bias_gelu(warptune.compile(small, kernels["bias_gelu"].results[0].schedule), 3)


def _db(folder):
    return f"sqlite:///{folder}/warptune.db"


def check_bias_gelu(kernel, rows):
    few, b = normal(3, 16384, dtype=BF16), normal(16384, dtype=BF16, seed=1)
    v = few.astype(np.float64) + b.astype(np.float64)
    expected = 0.5 * v * (1 + np.tanh(0.7978845608 * (v + 0.044715 * v**3)))
    found = kernel.emulate(np.resize(few, (rows, 16384)), b)
    for first in range(0, rows, 3):
        part = found[first : first + 3].astype(np.float64)
        np.testing.assert_allclose(part, expected[: len(part)], rtol=0.004, atol=1e-6)


@pytest.mark.long
def test_bias_gelu_at_its_real_size(tmp_path):
    path = EXAMPLES / "bias_gelu.yaml"
    with Fleet(tmp_path) as fleet, warptune.Client(fleet.serve(workers=True).url) as client:
        client.submit(path, trials=10).wait(timeout=300)
        check_bias_gelu(client.lookup(path, strict=True), 8192)


@pytest.mark.long
def test_the_examples_and_the_remote_commands_run_against_a_service(tmp_path, monkeypatch):
    require(importlib.util.find_spec("torch"), "needs PyTorch")

    def example(name, *arguments):
        child = subprocess.run([sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True)
        assert child.returncode == 0, child.stderr
        return child.stdout

    with Fleet(tmp_path) as fleet:
        monkeypatch.setenv("WARPTUNE_URL", fleet.serve(workers=True).url)
        assert "matches NumPy" in example("cupy_script.py", "2")
        assert re.search(r"torch.ops.example.rmsnorm_4096|matches PyTorch", example("pytorch_module.py"))

        spec = EXAMPLES / "add_rmsnorm.yaml"
        assert run("tune", spec, "--trials", 1, "--size", "T=[64]", "--json").json()["state"] == "done"
        assert "T=64: " in run("lookup", spec).out
        pretend_an_upgrade(tmp_path / "warptune.db")
        (renewed,) = run("tune", "--stale", spec, "--trials", 1, "--json").json()
        assert [(found["sizes"], found["stale"]) for found in renewed["results"]] == [({"T": 64}, False)]
        assert run("bundle", "-o", tmp_path / "kernels.json", spec).status == 0
        waiting = fleet.submit(mode="measure", target="b200")
        assert run("cancel", waiting, "--json").json()["state"] == "cancelled"
        assert [job["state"] for job in run("jobs", "--limit", 2, "--json").json()] == ["cancelled", "done"]
        assert run("tune", spec, "--trials", 0).status == run("jobs", "nothing").status == 2
    down = run("jobs")
    assert down.status == 1 and "cannot reach the service" in down.err
    assert "<Kernel 'add_rmsnorm'" in example("offline_deployment.py", tmp_path / "kernels.json")


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packages = [marker.parent for marker in ROOT.glob("*/warptune*/py.typed")]
    files = {path.relative_to(p.parent) for p in packages for path in p.rglob("*") if path.is_file()}
    assert len(packages) == 7 and wheel.name.startswith(f"warptune-{warptune.__version__}-")
    assert {str(path) for path in files if "__pycache__" not in path.parts} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.long
def test_installed_from_a_wheel_and_from_git_it_tunes_and_serves(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def call(*command, **options):
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, **options)

    call(sys.executable, "-m", "venv", "env")
    pip, script = [tmp_path / "env/bin/python", "-m", "pip", "--quiet"], tmp_path / "env/bin/warptune"
    call(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    shutil.copy(EXAMPLES / "small_row_sum.yaml", tmp_path)
    for number, origin in enumerate([*tmp_path.glob("dist/*.whl"), f"git+{ROOT.as_uri()}"]):
        environment["WARPTUNE_HOME"] = str(tmp_path / f"home{number}")
        call(*pip, "install", "--constraint", ROOT / "constraints.txt", origin)
        job = json.loads(call(script, "tune", "small_row_sum.yaml", "--trials", "3", "--json").stdout)
        assert job["state"] == "done"
        with subprocess.Popen(
            [script, "serve", "--port", "0"], cwd=tmp_path, env=environment, stdout=subprocess.PIPE
        ) as server:
            try:
                url = server.stdout.readline().split()[-1].decode()
                with warptune.Client(url, timeout=60) as client:
                    assert client.submit(EXAMPLES / "bias_gelu.yaml", trials=2).wait(timeout=300).results
                assert "small_row_sum" in httpx.get(url, trust_env=False, timeout=60).text
            finally:
                server.terminate()
        call(*pip, "uninstall", "--yes", "warptune")
