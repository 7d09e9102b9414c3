import pytest

from tests.dashboard.data import spec, tuned
from tests.dashboard.site import open_site
from tests.service.conftest import postgres, postgres_server, sqlite_url, url

__all__ = ["postgres", "postgres_server", "sqlite_url", "url"]


@pytest.fixture
def site(sqlite_url):
    with open_site(sqlite_url) as http:
        yield http


@pytest.fixture
def either_site(url):
    with open_site(url) as http:
        yield http


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """One op: estimated on two targets, then measured on one, with a failed trial for each size."""
    with open_site(f"sqlite:///{tmp_path_factory.mktemp('full')}/warptune.db") as http:
        tuned(http.service, spec(), "estimate")
        tuned(http.service, spec(), "estimate", "l4")
        count = iter(range(99))
        http.job = tuned(http.service, spec(), trials=12, screen=lambda _: "fault" if next(count) % 12 == 5 else "ok")
        yield http
