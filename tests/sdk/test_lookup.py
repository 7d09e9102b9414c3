import json
import threading
import warnings
from pathlib import Path

import httpx
import numpy as np
import pytest

import warptune
from tests.sdk.fake_service import FakeService, entry, result
from tests.sdk.specs import AXPY, BF16, CENTRE, normal, rmsnorm
from warptune import ArgumentError, NotTunedError, ScheduleError, ServiceError, SpecError, WarptuneWarning
from warptune._sources.bundle import dump_bundle
from warptune_compiler import backend

pytestmark = [pytest.mark.usefixtures("own_cache"), pytest.mark.filterwarnings("error")]
DOWN = httpx.ConnectError("connection refused")


@pytest.fixture(params=["service", "bundle"])
def source_of(request, tmp_path):
    """Both kinds of lookup follow one set of rules."""

    def make(entry):
        if request.param == "service":
            return FakeService(entry | {"novelty": 1}).client()
        (tmp_path / "bundle.json").write_text(dump_bundle([entry]))
        return warptune.load_bundle(tmp_path / "bundle.json")

    return make


def warned_once(lookup, message):
    with pytest.warns(WarptuneWarning, match=message) as caught:
        kernel = lookup()
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return kernel


def test_a_hit_uses_the_stored_schedules_with_the_callers_names(source_of):
    stored = entry(AXPY, [result(AXPY, (rows,), novelty=1) for rows in (4, 512)])
    mine = AXPY | {"inputs": {"p": "f32[N, 64]", "q": "f32[64]"}, "sizes": {"N": [4]}, "scalars": {"k": 5.0}}
    mine |= {"program": "y = k * p + q"}
    kernel = source_of(stored).lookup(mine, strict=True)
    assert (kernel.evidence, [found.sizes for found in kernel.results]) == ("estimated", [{"N": 4}, {"N": 512}])
    assert kernel.source == warptune.compile(mine, stored["results"][0]["schedule"]).source
    assert kernel.source != warptune.compile(mine).source


def test_a_looked_up_kernel_takes_its_scalar_defaults_from_the_caller():
    kernel = FakeService(entry(AXPY)).client().lookup(AXPY | {"scalars": {"a": 5.0}})
    x, w = normal(3, 64), normal(64)
    np.testing.assert_allclose(kernel.emulate(x, w), 5 * x + w, atol=1e-5)


def test_evidence_is_the_weakest_over_the_listed_sizes_and_require_enforces_it(source_of):
    source = source_of(entry(AXPY, [result(AXPY, (4,), evidence="measured", time_us=2.0), result(AXPY, (512,))]))
    found = [source.lookup(AXPY, sizes={"T": listed}).evidence for listed in ([4], [4, 512], [4, 9])]
    assert found == ["measured", "estimated", "default"]
    assert source.lookup(AXPY | {"sizes": {"T": [4]}}, require="measured").results[0].time_us == 2.0
    with pytest.raises(NotTunedError, match="must be measured"):
        source.lookup(AXPY, require="measured")
    with pytest.raises(ArgumentError, match="require="):
        source.lookup(AXPY, require="timed")


def test_a_miss_gives_the_default_kernel_with_one_warning_unless_strict(source_of):
    source = source_of(entry(AXPY, []))
    kernel = warned_once(lambda: source.lookup(AXPY), "not tuned for h100-sxm; using the default")
    assert (kernel.evidence, kernel.results, kernel.source) == ("default", [], warptune.compile(AXPY).source)
    for options in ({"strict": True}, {"require": "estimated"}):
        with pytest.raises(NotTunedError):
            source.lookup(AXPY, **options)


@pytest.mark.parametrize(
    "damage",
    [
        lambda found: found["schedule"].update(format=2),
        lambda found: found["schedule"]["kernels"][0].update(strategy='x"); evil(); //'),
        lambda found: found["schedule"]["kernels"][0].update(threads=10**9),
        lambda found: found.update(schedule=None),
        lambda found: found.update(size_values=[-1]),
        lambda found: found.update(size_values=[8, 8]),
        lambda found: found.update(evidence=["measured"]),
    ],
)
def test_a_result_that_cannot_be_read_is_a_miss(source_of, damage):
    stored = entry(CENTRE)
    damage(stored["results"][0])
    source = source_of(stored)
    assert warned_once(lambda: source.lookup(CENTRE), "cannot use").evidence == "default"
    with pytest.raises(NotTunedError):
        source.lookup(CENTRE, strict=True)


def test_a_schedule_is_stale_if_this_release_generates_other_code_and_is_still_used(source_of):
    tuned = source_of(entry(CENTRE)).lookup(CENTRE)._variants
    same = backend.tuned_program(tuned.op, *tuned.choices[0], tuned.target).source_hash
    for fields in ({"stale": True}, {"generator": "older", "source_hash": "other"}):
        source = source_of(entry(CENTRE, [result(CENTRE, (8,), **fields)]))
        kernel = warned_once(lambda source=source: source.lookup(CENTRE, strict=True), "stale")
        assert kernel.results[0].stale and kernel._variants.choices == tuned.choices
    unchanged = source_of(entry(CENTRE, [result(CENTRE, (8,), generator="older", source_hash=same)]))
    assert not unchanged.lookup(CENTRE).results[0].stale


def test_an_unknown_gpu_model_works_from_its_profile(source_of):
    assert source_of(entry(AXPY, target="z900")).lookup(AXPY, "z900", strict=True).target == "z900"
    stored = entry(AXPY, target="z900")
    stored["profile"]["arch"] = "90 --evil"
    with pytest.raises(ScheduleError, match="z900"):
        source_of(stored).lookup(AXPY, "z900")


def test_lookups_are_revalidated_by_etag_and_follow_changes():
    service = FakeService(entry(AXPY))
    first, second = service.client().lookup(AXPY), service.client().lookup(AXPY)
    service.body["results"][0]["estimate_us"] = 1.0
    assert service.client().lookup(AXPY).results[0].estimate_us == 1.0
    assert service.statuses == [200, 304, 200]
    assert first.results == second.results


@pytest.mark.parametrize(
    ("failure", "strictly"),
    [
        (DOWN, ServiceError),
        (httpx.Response(503, headers={"Retry-After": "3600"}), ServiceError),
        (httpx.Response(200, text="<html>sign in to the wifi</html>"), ServiceError),
        (httpx.Response(200, json={"op": "another", "target": "h100-sxm", "results": []}), ServiceError),
        (httpx.Response(404), ServiceError),
        (None, NotTunedError),
    ],
)
def test_failures_and_misses_fall_back_to_the_cached_answer_else_the_default(failure, strictly):
    broken = FakeService(entry(AXPY, []), failure).client()
    assert warned_once(lambda: broken.lookup(AXPY), "default schedule").evidence == "default"
    tuned = FakeService(entry(AXPY)).client().lookup(AXPY)
    for _ in range(2):
        assert warned_once(lambda: broken.lookup(AXPY), "last cached answer").results == tuned.results
    with pytest.raises(strictly):
        broken.lookup(AXPY, strict=True)


def test_the_cached_answer_serves_a_lookup_that_names_the_target_which_the_service_chose():
    tuned, down = FakeService(entry(AXPY)).client().lookup(AXPY), FakeService(None, DOWN).client()
    assert warned_once(lambda: down.lookup(AXPY, "h100-sxm"), "last cached answer").results == tuned.results
    assert warned_once(lambda: down.lookup(AXPY, "l4"), "default schedule").target == "l4"


def test_a_service_that_never_answers_is_left_at_the_timeout():
    release = threading.Event()
    transport = httpx.MockTransport(lambda request: release.wait() and httpx.Response(500))
    client = warptune.Client("http://127.0.0.1:1", timeout=0.05, transport=transport)
    assert warned_once(lambda: client.lookup(AXPY), "did not answer within 0.05 s").evidence == "default"
    release.set()


@pytest.mark.parametrize("status", [401, 403, 422])
def test_refusals_raise_even_with_a_cached_answer(status):
    FakeService(entry(AXPY)).client().lookup(AXPY)
    problem = {"detail": "no way", "errors": [{"field": "program", "line": 1, "column": 2, "message": "no"}]}
    with pytest.raises(ServiceError, match="no way") as caught:
        FakeService(None, httpx.Response(status, json=problem)).client().lookup(AXPY)
    assert isinstance(caught.value, SpecError) == (status == 422)


def test_a_damaged_or_unwritable_cache_does_no_harm(own_cache, monkeypatch):
    client = FakeService(entry(AXPY)).client()
    client.lookup(AXPY, "h100-sxm")
    (path,) = own_cache.rglob("*.json")
    for damage in (b"", b"[]", path.read_bytes()[:50], b"[" * 100_000):
        path.write_bytes(damage)
        assert client.lookup(AXPY, "h100-sxm").evidence == "estimated"
    monkeypatch.setenv("WARPTUNE_CACHE_DIR", str(path))
    assert client.lookup(AXPY, "h100-sxm").evidence == "estimated"


def test_a_bundle_defaults_to_its_only_target_and_names_it_on_a_miss_for_another(tmp_path):
    (tmp_path / "b.json").write_text(dump_bundle([entry(AXPY, target="z900")]))
    bundle = warptune.load_bundle(tmp_path / "b.json")
    assert bundle.lookup(AXPY, strict=True).target == "z900"
    with pytest.raises(NotTunedError, match=r"not tuned for l4 .*has results for .z900"):
        bundle.lookup(AXPY, "l4", strict=True)


def test_a_bundles_text_depends_on_its_results_alone():
    entries = [entry(AXPY), entry(CENTRE)]
    again = [
        e | {"results": [dict(reversed(found.items()), job="later") for found in reversed(e["results"])]}
        for e in reversed(entries)
    ]
    assert dump_bundle(entries) == dump_bundle(again)
    assert json.loads(dump_bundle(entries))["format"] == 1


def test_a_bundle_from_the_first_release_still_gives_its_tuned_kernels():
    """Users keep these files with their code. Never write this one again; give a new format a file of its own."""
    warnings.filterwarnings("ignore", ".*stale schedule")
    path = Path(__file__).with_name("first_version_bundle.json")
    bundle, kernels = warptune.load_bundle(path), {}
    for stored in json.loads(path.read_text())["ops"]:
        kernel = kernels[stored["spec"]["name"]] = bundle.lookup(stored["spec"], strict=True, require="estimated")
        assert [found.schedule for found in kernel.results] == [found["schedule"] for found in stored["results"]]
    x, g, v = normal(3, 4096, dtype=BF16), normal(4096, dtype=BF16, seed=1), normal(70_001)
    for found, expected in zip(kernels["rmsnorm"].emulate(x, g), rmsnorm(x, g), strict=True):
        np.testing.assert_allclose(found.astype(np.float64), expected, rtol=0.008)
    np.testing.assert_allclose(kernels["normalise"].emulate(v), v / np.linalg.norm(v.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("{", "not: Expecting"),
        ("[]", "not a bundle"),
        ('{"kind": "warptune-bundle", "format": 2}', "format 2 is unknown"),
        ('{"kind": "warptune-bundle", "format": 1, "ops": [{"op": []}]}', "list of objects"),
    ],
)
def test_a_file_that_is_no_bundle_is_refused(tmp_path, text, cause):
    if text:
        (tmp_path / "b.json").write_text(text)
    with pytest.raises(ScheduleError, match=cause):
        warptune.load_bundle(tmp_path / "b.json")


@pytest.mark.parametrize("path", [None, 3, "a\0b"])
def test_a_bundle_needs_a_path(path):
    with pytest.raises(ArgumentError, match="path of a file"):
        warptune.load_bundle(path)
