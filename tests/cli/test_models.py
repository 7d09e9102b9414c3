"""Many ops at once, the options for CI, and upkeep. Only the first test runs a real search."""

import io
import json
import threading
from pathlib import Path

import pytest

import warptune
from harness.fleet import until
from tests.cli.running import pretend_an_upgrade
from tests.cli.running import warptune_command as run
from tests.service import samples
from tests.service.fleet import Fleet
from warptune.wire import DeleteRequest, JobRequest
from warptune_cli.inputs import load_specs
from warptune_compiler.scheduling.schedule import Schedule
from warptune_service.service import Service
from warptune_service.settings import load_settings

SUM, WIDE = samples.spec(), samples.spec("wide", 128)


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WARPTUNE_DB", f"sqlite:///{tmp_path}/warptune.db")
    for document in (SUM, WIDE):
        Path(f"{document['name']}.json").write_text(json.dumps(document))
    with Service(load_settings(db_timeout_seconds=60)) as opened:
        yield opened


def store(service, document, mode, microseconds=10.0, choice=0, **options):
    """A finished job with a legal schedule and a made-up time."""
    job, ledger = samples.start(service, document, mode=mode, **options)
    schedule = Schedule.from_json(warptune.sample_schedules(document, 2, target=job.target)[choice])
    ledger.save(samples.result(job, choice, microseconds, sizes=(job.sizes[0]["T"],), schedule=schedule))
    ledger.end(None)
    return job


def test_a_spec_in_a_folder_with_no_name_takes_its_files():
    Path("model").mkdir()
    Path("model/norm 1.yaml").write_text(json.dumps({key: SUM[key] for key in SUM if key != "name"}))
    Path("model/other.yaml").write_text(json.dumps(WIDE))
    assert [spec.name for spec in load_specs(["model"], None, None, None)] == ["norm 1", "wide"]


def test_folders_and_python_files_are_tuned_around_their_bad_parts():
    Path("model/more").mkdir(parents=True)
    Path("model/more/sum.YML").write_text(json.dumps(SUM))
    Path("model/long.json").write_text(json.dumps(samples.spec("n" * 201, 16)))
    for name, text in {"bad.yaml": "inputs: {", "._sum.yaml": "\0", "config.json": "{}", "notes.md": "?"}.items():
        Path("model", name).write_text(text)
    Path("ops.py").write_text(
        'open("ran", "w")\n@warptune.op(sizes={"T": [2]})\ndef alias(x: "f32[T, 64]"):\n    return sum(x, -1)\n'
    )
    outcome = run("tune", "model", "ops.py", "--trials", 1, "--size", "T=[8]", "--tag", "org/m 1", "--tag", "all")
    assert outcome.status == 2 and not Path("ran").exists()
    assert [text.split()[1][:14] for text in outcome.err.splitlines() if text.startswith("error")] == [
        "model/bad.yaml",
        "model/long.jso",
    ]
    rows = [text.split() for text in outcome.out.splitlines()]
    assert [(row[0], *row[3:6]) for row in rows[2:4]] == [
        (name, "done", "T=8", "estimated") for name in ("sum", "alias")
    ]
    assert outcome.out.endswith("2 refused, 2 done\n")
    [op] = run("ops", "--tag", "org/m 1", "--json").json()
    assert (op["names"], op["tags"], op["estimated"]) == (["sum", "alias"], ["all", "org/m 1"], 1)
    again = run("tune", op["op"][:6], "--trials", 1, "--require", "measured")
    assert again.status == 1 and "at T=8 is only estimated" in again.err and "schedule: " in again.out


def test_require_passes_only_when_every_size_is_measured_and_current(service):
    def bundled(*options):
        outcome = run("bundle", "-o", "b.json", "--tag", "model", "--require", "measured", *options)
        assert Path("b.json").exists() == (outcome.status == 0)
        Path("b.json").unlink(missing_ok=True)
        return outcome.status, outcome.err

    store(service, samples.spec("unrelated", 32), "estimate")
    store(service, SUM, "measure", tags=["model"])
    store(service, WIDE, "estimate", tags=["model"])
    assert [run("lookup", "wide.json", "--require", least).status for least in ("estimated", "measured")] == [0, 1]
    assert bundled()[0] == 1 and "wide" in bundled()[1] and "sum" not in bundled()[1]
    store(service, WIDE, "measure")
    assert bundled() == (0, "")
    assert run("lookup", "sum.json", "--require", "measured", "--size", "T=8,9").status == 1
    service.cancel(service.submit(JobRequest(spec=SUM, sizes={"T": [9]}, tags=["model"]))[0].id)
    assert "at T=9 is not tuned" in bundled()[1]
    store(service, SUM, "measure", sizes={"T": [9]})
    store(service, WIDE, "measure", target="l4")
    assert "on l4 at T=8 is not tuned" in bundled()[1] and bundled("--target", "h100-sxm") == (0, "")
    pretend_an_upgrade("warptune.db")
    assert bundled("--target", "h100-sxm")[1].count("is stale") == 3
    assert len(run("jobs", "--tag", "model", "--json").json()) == 6


def test_diff_tells_what_changed_between_bundles_and_between_jobs(service):
    first = store(service, SUM, "measure")
    run("bundle", "-o", "a.json")
    second = store(service, SUM, "measure", 5.0, choice=1)
    store(service, WIDE, "estimate")
    run("bundle", "-o", "b.json")
    changes = {change["change"]: change for change in run("diff", "a.json", "b.json", "--json").json()}
    assert changes["added"]["after"]["name"] == "wide" and "kernels.0.strategy" in changes["changed"]["knobs"]
    assert run("diff", first.id, second.id, "--json").json() == [changes["changed"]]
    shown = run("diff", "b.json", "a.json", "--exit-code")
    assert (
        shown.status == 1
        and "measured 5.00 us -> measured 10.00 us (+100.0%)" in shown.out
        and "1 removed" in shown.out
    )
    assert run("diff", "a.json", "a.json", "--exit-code") == (0, "No result differs.\n", "")
    Path("a.json").write_text(Path("a.json").read_text().replace('"time_us": 10.0', '"time_us": "fast"'))
    assert "damaged" in run("diff", "a.json", "b.json").err


def test_delete_and_prune_say_what_goes_and_wait_for_a_yes(service, monkeypatch):
    def answering(text, *arguments):
        monkeypatch.setattr("sys.stdin", io.StringIO(text))
        return run(*arguments)

    key = store(service, SUM, "measure", tags=["model"]).op
    store(service, WIDE, "measure", tags=["model"])
    for arguments in (("delete", key[:8]), ("prune", "--older-than", "0s")):
        assert [answering(text, *arguments).status for text in ("", "n\n")] == [1, 1]
        assert "would remove" in answering("y\n", *arguments, "--dry-run").out
    assert len(service.jobs().items) == 2
    assert run("prune", "--older-than", "0s", "--yes", "--json").json()["jobs"] == 2
    assert "T=8: measured" in run("lookup", key[:8]).out and "T=8: measured" in run("ops", key[:8]).out
    assert run("untag", "model", key[:8]).out == "took model off 1 op\n"
    deleted = answering("y\n", "delete", key[:8])
    assert deleted.status == 0 and "This removes 1 op, with 0 jobs, 0 trials and 1 result" in deleted.out
    assert [op["name"] for op in run("ops", "--json").json()] == ["wide"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_timeout_cancels_only_the_commands_own_jobs_and_a_deleted_job_fails(service, tmp_path, remote):
    def delete_when_queued():
        jobs = until(lambda: service.jobs(state="queued", op=warptune.Spec(SUM).key).items)
        service.delete(DeleteRequest(ops=[jobs[0].op]))

    theirs, _ = service.submit(JobRequest(spec=WIDE, mode="measure"))
    with Fleet(tmp_path, db_timeout_seconds=60) as fleet:
        options = ["--mode", "measure", *(["--server", fleet.serve().url] if remote else [])]
        late = run("tune", "sum.json", "wide.json", *options, "--timeout", 3, "--json")
        assert late.status == 1 and "timeout of 3 s" in late.err and json.loads(late.out)[0]["state"] == "cancelled"
        assert run("tune", "wide.json", *options, "--timeout", 1).status == 1
        assert [job.id for job in service.jobs(state="queued").items] == [theirs.id]
        threading.Timer(2, delete_when_queued).start()
        gone = run("tune", "sum.json", *options, "--timeout", 100)
        assert gone.status == 1 and "deleted" in gone.err
