import pytest

from harness.fleet import STEADY, Fleet, until
from tests.language.running import emulated
from tests.service.real_specs import PATHS, check_against_numpy, tuned

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("service"), **STEADY) as fleet:
        fleet.serve(workers=True)
        until(lambda: fleet.get("/v1/workers")["items"])
        yield fleet


@pytest.mark.parametrize("name", PATHS)
def test_a_posted_spec_is_tuned_looked_up_and_agrees_with_numpy(service, name):
    if kernel := tuned(service, name, "estimate", trials=8):
        check_against_numpy(name, kernel, emulated)
