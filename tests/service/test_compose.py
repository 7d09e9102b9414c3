"""There need be no Docker engine: Compose resolves the file, and its commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest

from harness.fleet import ROOT, STEADY, until
from harness.needs import require
from harness.postgres import PASSWORD, free_port
from tests.service.fleet import Fleet
from tests.service.samples import spec


def resolve(**variables):
    require(shutil.which("docker-compose"), "docker-compose is not installed")
    command = ["docker-compose", "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return subprocess.run(command, cwd=ROOT, env=environment | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    resolved = resolve(POSTGRES_PASSWORD=PASSWORD)
    assert resolved.returncode == 0, resolved.stderr
    return json.loads(resolved.stdout)["services"]


def test_there_is_no_default_password():
    resolved = resolve()
    assert resolved.returncode != 0 and "POSTGRES_PASSWORD" in resolved.stderr


def test_lasting_services_are_checked_and_only_the_api_is_published(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"migrate"}
    assert {name for name, service in services.items() if "profiles" in service} == {"gpu-0"}
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", ())]
    assert published == [("api", "127.0.0.1")]
    assert services["db"]["volumes"][0]["type"] == "volume"
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.findall(r"^USER (\w+)", dockerfile, re.MULTILINE) == ["warptune"]
    assert 'ENTRYPOINT ["warptune"]' in dockerfile


def test_the_build_context_has_what_the_wheel_is_made_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = {
        package.partition("/")[0] for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    }
    allowed = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert allowed == {*folders, project["project"]["readme"], "pyproject.toml", "constraints.txt", "docs/specs.md"}


def test_the_files_own_commands_tune_an_op(services, postgres, tmp_path, monkeypatch):
    # Only addresses differ from the file: this test's database, and a free loopback port.
    here = {"db": re.sub(r":[^:]*@", "@", postgres.new_database()), "host": "127.0.0.1", "port": free_port()}
    for service in (services[name] for name in ("migrate", "api", "estimator", "gpu-0")):
        assert set(service["environment"]) <= {"WARPTUNE_DB", "WARPTUNE_HOST", "PGPASSWORD"}
    monkeypatch.setenv("PGPASSWORD", services["api"]["environment"]["PGPASSWORD"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    with Fleet(tmp_path, **here, **STEADY) as fleet:

        def healthy(name):
            _, _python, *arguments = services[name]["healthcheck"]["test"]
            return fleet.start(*arguments).wait() == 0

        assert fleet.command(*services["migrate"]["command"]).wait() == 0
        assert not healthy("api") and not healthy("estimator")
        secret = fleet.command("token", "create", "--name", "admin").says(r"wt_\w+")[0]
        api, estimator, gpu = (fleet.command(*services[name]["command"]) for name in ("api", "estimator", "gpu-0"))
        fleet.connect(api)
        fleet.http.headers["Authorization"] = f"Bearer {secret}"
        job = fleet.wait(fleet.submit(document=spec(), trials=2))
        assert job["state"] == "done", job["error"]
        assert fleet.get(f"/v1/ops/{job['op']}/best")["results"] == job["results"]
        until(lambda: healthy("api") and healthy("estimator"))
        assert gpu.wait() != 0 and "GPU" in gpu.output and "Traceback" not in gpu.output  # it never estimates instead
        for process in (api, estimator):
            process.terminate()
        assert (api.wait(), estimator.wait()) == (0, 0)
