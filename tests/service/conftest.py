import pytest
from fastapi.testclient import TestClient

from harness.fleet import STEADY
from harness.needs import require
from harness.postgres import Postgres, programs
from tests.service.fleet import Fleet
from warptune_service.api.app import create_app
from warptune_service.service import Service
from warptune_service.settings import load_settings

SLOW_MACHINE = {"db_timeout_seconds": 30}


@pytest.fixture(scope="session")
def postgres_server():
    require(programs(), "PostgreSQL is not installed")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def postgres(postgres_server):
    yield postgres_server
    postgres_server.drop_databases()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/warptune.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def service(url):
    with Service(load_settings(db=url, **SLOW_MACHINE)) as opened:
        yield opened


@pytest.fixture
def http(service):
    with TestClient(create_app(service), base_url="http://127.0.0.1") as client:
        yield client


@pytest.fixture
def fleet(tmp_path, postgres):
    with Fleet(tmp_path, db=postgres.new_database(), **STEADY) as made:
        yield made


@pytest.fixture
def laptop(tmp_path):
    with Fleet(tmp_path, **STEADY) as made:
        yield made
