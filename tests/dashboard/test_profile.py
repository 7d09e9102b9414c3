import pytest

from tests.dashboard.site import Page
from tests.service import samples
from warptune import wire
from warptune_service import profiles


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    monkeypatch.setattr(profiles, "_kept", {})


@pytest.mark.long
def test_the_route_and_the_page_give_the_same_counts(full):
    best = full.job.results[-1]
    body = {"spec": full.service.op(full.job.op).spec, "sizes": {"T": best.size_values}, "tuned": True}
    reply = full.post("/v1/profile", json=body | {"target": best.target}).json()
    assert reply["tuned"] and reply["schedule"] == best.schedule and "not times" in reply["note"]
    assert "Count them" in Page(full.get(f"/ops/{full.job.op}")).words
    for query in ("?counts=1", ""):
        words = Page(full.get(f"/ops/{full.job.op}{query}")).words
        assert f"Instructions {reply['instructions']:,.1f} for each element" in words
        assert f"Traffic {reply['traffic']:.2f}" in words and reply["reason"] in words and "not times" in words


def test_a_profile_is_refused_for_an_unknown_target_and_past_its_deadline(site, monkeypatch):
    body = {"spec": samples.spec()}
    assert site.post("/v1/profile", json=body | {"target": "h10"}).json()["code"] == "unknown_target"
    monkeypatch.setattr(wire, "PROFILE_SECONDS", 0)
    reply = site.post("/v1/profile", json=body)
    assert (reply.status_code, reply.json()["code"]) == (429, "profile_unfinished")
