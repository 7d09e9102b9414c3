import pytest

from harness.fleet import STEADY, Fleet, until
from tests.language.running import on_gpu
from tests.service.real_specs import PATHS, check_against_numpy, tuned


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("service"), **STEADY) as fleet:
        fleet.serve(workers=True)
        until(lambda: any(worker["mode"] == "measure" for worker in fleet.get("/v1/workers")["items"]))
        yield fleet


@pytest.mark.parametrize("name", PATHS)
def test_a_posted_spec_is_measured_looked_up_and_agrees_with_numpy(service, device, name):
    if kernel := tuned(service, name, "measure", trials=4, target=device.target.name):
        check_against_numpy(name, kernel, on_gpu)
