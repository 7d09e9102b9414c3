"""The commands without a server, on a database of the test's own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.cli.running import pretend_an_upgrade
from tests.cli.running import warptune_command as run
from tests.sdk.specs import AXPY, EXAMPLES, REVERSE, normal
from warptune_compiler import backend
from warptune_compiler.loops.passes import PIPELINE
from warptune_runtime import nvrtc

RMSNORM = EXAMPLES / "rmsnorm.yaml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPTUNE_DB", f"sqlite:///{tmp_path}/test.db")
    Path("axpy.json").write_text(json.dumps(AXPY | {"name": "[b]axpy\x1b[2J"}))
    Path("bad.yaml").write_text("inputs: {x: 'f32[4, 8]'}\nprogram: y = x / sum(x, -1)\noutputs: y\n")


def call_with_no_compiler(bundle, cache):
    os.environ["WARPTUNE_CACHE_DIR"] = cache
    nvrtc._compile = None
    kernel = warptune.load_bundle(bundle).lookup(AXPY | {"name": "[b]axpy\x1b[2J"}, strict=True)
    for rows in (1, 4, 77, 512, 10**6):
        x, w = Interfaced(BASE, (rows, 64)), Interfaced(BASE - MIB, (64,))
        kernel(x, w, out=x)
    return len(standin.Recorder().launches())


def test_tune_then_lookup_jobs_show_bundle_warm_and_export(monkeypatch):
    assert run("lookup", "axpy.json").status == run("bundle", "-o", "b.json").status == 1
    tuned = run("tune", "axpy.json", "--trials", 3, "--sampler", "random")
    assert tuned.status == 0, tuned.err
    assert "[b]axpy\\x1b[2J on h100-sxm" in tuned.out and "T=512: estimated" in tuned.out and "schedule: " in tuned.out
    assert "trials, done" in tuned.err and "\x1b[2J" not in tuned.out + tuned.err

    found = run("lookup", "axpy.json", "--json").json()
    assert [(r["sizes"], r["time_us"]) for r in found["results"]] == [({"T": 4}, None), ({"T": 512}, None)]
    (job,) = run("jobs", "--json").json()
    assert (job["state"], job["sampler"]) == ("done", "random")
    assert job["id"] in run("jobs").out and "T=4" in run("jobs", job["id"]).out
    assert run("cancel", job["id"]).out == f"job {job['id']} is done\n"
    assert run("jobs", "--state", "failed", "--json").json() == run("tune", "--stale", "--json").json() == []
    best = warptune.compile("axpy.json", found["results"][1]["schedule"])
    assert run("show", "axpy.json", "--tuned").out.strip() == best.source.strip()

    assert run("bundle", "-o", "b.json", "axpy.json").status == 0
    assert run("bundle", "-o", "-").out == Path("b.json").read_text()
    assert run("bundle", "-o", "b.json", "axpy.json", RMSNORM).status == 1
    assert run("bundle", "-o", "axpy.json/b.json").status == 2
    kernel, x, w = warptune.load_bundle("b.json").lookup(AXPY, strict=True), normal(3, 64), normal(64)
    np.testing.assert_allclose(kernel.emulate(x, w), 2 * x + w, atol=1e-6)

    assert run("export", "axpy.json", "--require", "measured").status == 1
    exported = run("export", "axpy.json", "--bundle", "b.json", "-o", "out", "--name", "axpy")
    assert "estimated schedules" in exported.out and "--fmad=false" in exported.out
    assert sorted(os.listdir("out")) == ["axpy.cu", "axpy.h"]

    with monkeypatch.context() as patch:
        patch.setenv("WARPTUNE_CACHE_DIR", "axpy.json")
        assert run("warm", "b.json").status == 2
        patch.setenv("WARPTUNE_CACHE_DIR", "warmed")
        assert run("warm", "b.json").status == 0
    assert standin.run(call_with_no_compiler, "b.json", "warmed") == 5


def test_stale_results_are_marked_and_tune_stale_renews_only_those_asked_for():
    Path("reverse.json").write_text(json.dumps(REVERSE))
    assert run("tune", "axpy.json", "reverse.json", "--trials", 1).status == 0
    pretend_an_upgrade("test.db")
    assert run("lookup", "axpy.json").out.count("stale: tune it again") == 2
    assert "3 stale results" in run("bundle", "-o", "-").err
    assert run("tune", "--stale", "--target", "l4", "--json").json() == []

    jobs = run("tune", "--stale", "axpy.json", "--trials", 1, "--json").json()
    assert sorted(job["sizes"][0]["T"] for job in jobs) == [4, 512]
    assert "stale" not in run("lookup", "axpy.json").out and "stale" in run("lookup", "reverse.json").out
    assert [job["name"] for job in run("tune", "--stale", "--trials", 1, "--json").json()] == ["reverse"]
    assert run("tune", "--stale").err == "No result is stale.\n"


def test_bundle_and_export_never_replace_the_users_own_files():
    Path("axpy.cu").write_text("// mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, cause in [
        ("bundle -o axpy.json", "is a spec"),
        ("bundle -o bad.yaml axpy.json", "is a spec"),
        ("export axpy.json --name axpy", "axpy.cu is not an earlier export"),
        ("export axpy.json -o axpy.h", "axpy.cu is not an earlier export"),
        ("export axpy.json -o bad.yaml", "takes a folder"),
    ]:
        outcome = run(*arguments.split())
        assert outcome.status == 2 and cause in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert [run("export", "axpy.json", "-o", "again.cu").status for _ in range(2)] == [0, 0]


def test_a_failed_job_exits_with_1_and_the_others_still_run():
    Path("huge.json").write_text(json.dumps(AXPY | {"name": "huge", "sizes": {"T": 2**33}}))
    outcome = run("tune", "huge.json", "axpy.json", "--trials", 1, "--json")
    assert outcome.status == 1 and "error: huge: job" in outcome.err
    assert [job["state"] for job in json.loads(outcome.out)] == ["failed", "done"]


def test_show_prints_every_stage_and_follows_its_options():
    texts = {stage: run("show", RMSNORM, "--stage", stage) for stage in backend.STAGES}
    assert all(outcome.status == 0 and outcome.out for outcome in texts.values())
    assert {step.__name__ for step in PIPELINE} < set(texts)
    changing = ("graph", "plan", "lower", "lower_reductions", "strip_offsets", "pack_buffers", "vectorize", "cuda")
    assert len({texts[stage].out for stage in changing}) == len(changing)
    assert texts["cuda"].out.strip() == warptune.compile(RMSNORM).source.strip()
    assert "8192" in run("show", RMSNORM, "--stage", "graph", "--size", "H=8192").out
    schedule = warptune.sample_schedules(RMSNORM, 2)[1]
    Path("schedule.json").write_text(json.dumps(schedule))
    shown = run("show", RMSNORM, "--schedule", "schedule.json").out
    assert shown.strip() == warptune.compile(RMSNORM, schedule).source.strip()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tune", "give a SPEC"),
        ("tune bad.yaml", "bad.yaml, program line 1, column 5: cannot broadcast"),
        ("tune absent.yaml", "absent.yaml: cannot read"),
        ("tune axpy.json --trials 5001", "5000"),
        ("tune axpy.json --trials few", "--trials"),
        ("tune axpy.json --seconds nan", "finite"),
        ("tune axpy.json --mode guess", "estimate"),
        ("tune axpy.json --target h100", "h100-sxm"),
        ("tune axpy.json --size T", "NAME=VALUE"),
        ("tune axpy.json --size T=1 --size T=2", "twice"),
        ("tune axpy.json --size Q=1", "Q"),
        ("tune axpy.json axpy.json --size Q=1", "no spec has that size"),
        ("tune axpy.json --server ftp://x", "URL"),
        ("tune axpy.json --server http://127.0.0.1:1 --db sqlite:///a.db", "not both"),
        ("tune axpy.json --timeout 0", "positive"),
        ("tune axpy.json --tag " + "t" * 101, "100 characters"),
        ("bundle -o b.json absent.py", "absent.py: cannot read"),
        ("tune --stale --tag nothing", "no op has the tag"),
        ("bundle -o b.json --tag nothing", "no op has the tag"),
        ("bundle -o b.json .", "bad.yaml, program line 1"),
        ("lookup abc123", "no such file, and no stored op"),
        ("delete abc123 --yes", "no op"),
        ("prune --older-than 30 --yes", "such as 30d"),
        ("diff axpy.json abc123", "no file abc123"),
        ("diff axpy.json axpy.json", "not a bundle"),
        ("diff abc123 abc124", "no job"),
        ("lookup axpy.json --target h100", "h100-sxm"),
        ("bundle -o b.json --target h100", "h100-sxm"),
        ("tune --stale --target h100", "h100-sxm"),
        ("show axpy.json --stage cude", "did you mean cuda"),
        ("show axpy.json --schedule bad.yaml", "cannot read the schedule"),
        ("jobs --db mysql://x/y", "not supported"),
        ("cancel nothing", "no job"),
        ("warm axpy.json", "not a bundle"),
        ("export axpy.json --name 9lives", "C identifier"),
        ("serve --port 70000", "port"),
        ("worker --device 0 --estimate", "not both"),
        ("token revoke nothing", "no token"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(arguments, cause):
    outcome = run(*arguments.split())
    assert (outcome.status, outcome.out) == (2, "") and cause in outcome.err
    assert run("jobs", "--json").json() == []


def test_tokens_are_created_listed_and_revoked():
    assert run("migrate").status == 0
    secret = run("token", "create", "--scope", "read", "--name", "ci").out.strip()
    (token,) = run("token", "list", "--json").json()
    assert (token["name"], token["scope"], token["revoked_at"]) == ("ci", "read", None)
    assert len(secret.split()) == 1 and secret not in run("token", "list").out
    assert run("token", "revoke", token["id"]).status == 0
    assert run("token", "list", "--json").json()[0]["revoked_at"]


def test_doctor_passes_on_a_sound_machine():
    statuses = {finding["check"]: finding["status"] for finding in run("doctor", "--json").json()}
    assert [statuses[check] for check in ("NVRTC", "C++ compiler", "database")] == ["ok"] * 3


@pytest.mark.parametrize("command", ["doctor", "tune axpy.json --trials 1"])
@pytest.mark.parametrize(("missing", "advice"), [("compiler", "g++"), ("driver", "NVIDIA driver 580")])
def test_a_missing_compiler_or_an_unusable_driver_says_what_to_install(tmp_path, command, missing, advice):
    if missing == "compiler":
        environment = {name: value for name, value in os.environ.items() if name != "CXX"} | {"PATH": str(tmp_path)}
    else:
        environment = standin.environment(Path(os.environ["WARPTUNE_HOME"], "standin"), init_error=803)
    arguments = [sys.executable, "-m", "warptune_cli", *command.split()]
    child = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    said = child.stdout + child.stderr
    assert child.returncode == 1 and advice in said and "Traceback" not in said, said
