import pytest

from tests.service.fleet import Fleet
from tests.service.samples import result, start, trial

# The document allows any object as a spec and few objects are one, so a 422 for a well-formed body is no fault.
CHECKS = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]


@pytest.mark.long
@pytest.mark.parametrize("url", ["sqlite", "postgresql"], indirect=True)
def test_schemathesis_finds_no_500_and_no_breach_of_the_document(service, url, tmp_path):
    job, ledger = start(service)
    ledger.record(trial(0))
    ledger.save(result(job, generator="old"))
    ledger.end(None)
    real_things = f'[parameters]\n"path.id" = "{job.id}"\n"path.op" = "{job.op}"\n'
    with Fleet(tmp_path, db=url, db_timeout_seconds=30) as fleet:
        server = fleet.serve()
        # An unfinished job's events never end, so that route is tried only on the finished job.
        # That comes first, since the other run may prune it.
        runs = [(real_things, ["--include-path-regex", "[{]"]), ("", ["--exclude-path-regex", "events$"])]
        for config, routes in runs:
            (tmp_path / "schemathesis.toml").write_text(config)
            options = [*CHECKS, "--max-examples", 200, "--seed", 1, "--generation-database", "none"]
            phases = ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
            program = f"import os, schemathesis.cli; os.chdir({str(tmp_path)!r}); schemathesis.cli.schemathesis()"
            run = fleet.start("-c", program, "run", f"{server.url}/openapi.json", *options, *phases, *routes)
            assert run.wait() == 0 and " passed" in run.output, run.output
        assert '"level": "error"' not in server.output
