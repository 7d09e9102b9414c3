"""`record`, and the `source` that `fuse` and the PyTorch backend share."""

import threading

import httpx
import pytest

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.sdk.fake_service import FakeService, entry
from tests.sdk.specs import AXPY, CENTRE, normal
from warptune import ArgumentError, Spec, WarptuneWarning
from warptune._calls.watchers import note_call
from warptune._sources.bundle import Bundle, dump_bundle
from warptune._sources.source import kernel_from


def test_emulated_calls_on_any_thread_are_noted_and_written(tmp_path):
    kernel, w = warptune.compile(AXPY), normal(64)
    kernel.emulate(normal(2, 64), w)
    with warptune.record(tmp_path / "ops") as seen:
        kernel.emulate(normal(3, 64), w)
        with warptune.record() as inner:
            thread = threading.Thread(target=lambda: [kernel.emulate(normal(n, 64), w) for n in (3, 5)])
            thread.start()
            thread.join()
    kernel.emulate(normal(6, 64), w)
    assert (seen.calls, inner.calls) == ({kernel.spec.key: 3}, {kernel.spec.key: 2})
    assert [spec.op.combinations for spec in seen.specs] == [[(3,), (5,)]]
    assert [Spec.load(path) for path in (tmp_path / "ops").iterdir()] == seen.specs
    assert str(seen).splitlines()[1].split() == ["axpy", kernel.spec.key[:8], "3", "T=3,5"]


def warm_calls():
    kernel = warptune.compile(AXPY)
    x, w, y = Interfaced(BASE, (4, 64)), Interfaced(BASE + MIB, (64,)), Interfaced(BASE + 2 * MIB, (4, 64))
    plain = warptune.Kernel.__call__
    for _ in range(4):
        kernel(x, w, out=y)
    with warptune.record() as seen:
        for _ in range(5):
            assert kernel(x, w, out=y) is y
    kernel(x, w, out=y)
    assert seen.calls == {kernel.spec.key: 5}
    assert warptune.Kernel.__call__ is plain


def test_warm_gpu_calls_are_noted_and_run_unwatched_afterwards():
    standin.run(warm_calls)


def run_at(folder, spec, *sizes):
    kernel = warptune.compile(spec)
    with warptune.record(folder) as seen:
        for size in sizes:
            note_call(kernel, (size,))
    return seen


def test_many_sizes_are_thinned_to_the_most_called():
    (spec,) = run_at(None, AXPY, *range(300), 100, 100).specs
    assert spec.document["sizes"]["T"] == [1, 3, 7, 15, 31, 63, 100, 255, 299]


def test_recording_again_adds_sizes_and_keeps_edits(tmp_path):
    (path,) = run_at(tmp_path, AXPY, 3).files
    path.write_text("# mine\n" + path.read_text().replace("name: axpy", "name: renamed"))
    assert run_at(tmp_path, AXPY, 9).files == [path]
    assert path.read_text().startswith("# mine\nname: renamed")
    assert Spec.load(path).op.combinations == [(3,), (9,)]
    path.write_text(edited := path.read_text().replace("+ w", "- w"))
    (other,) = run_at(tmp_path, AXPY, 9).files
    assert (path.read_text(), Spec.load(other).key) == (edited, Spec(AXPY).key)
    with pytest.raises(ArgumentError, match="cannot make the folder"):
        run_at(path, AXPY, 1)


def test_a_source_is_asked_once_for_each_op(own_cache):
    service = FakeService(entry(AXPY))
    client = service.client()
    first, renamed = kernel_from(client, Spec(AXPY)), kernel_from(client, Spec(AXPY | {"scalars": {"a": 3.0}}))
    assert first is kernel_from(client, Spec(AXPY))
    assert (first.evidence, renamed.evidence, len(service.requests)) == ("estimated", "estimated", 1)
    assert renamed.spec.op.scalars[0].default == 3.0


def test_a_size_that_was_not_tuned_takes_the_schedule_of_one_nearby():
    tuned = entry(AXPY | {"sizes": {"T": [512]}})
    kernel = kernel_from(Bundle([tuned], "a test"), Spec(AXPY, {"T": [2, 700]}))
    schedules = {sizes: schedule.to_json() for sizes, schedule in kernel._variants.schedules.items()}
    assert schedules == dict.fromkeys([(512,), (700,)], tuned["results"][0]["schedule"])


@pytest.mark.parametrize("reply", [httpx.ConnectError("down"), httpx.Response(401, json={})])
def test_an_outage_or_a_refusal_gives_the_default_schedule(own_cache, reply):
    with pytest.warns(WarptuneWarning, match="could not be looked up"):
        assert kernel_from(FakeService(None, reply).client(timeout=0.2), Spec(AXPY)).evidence == "default"


def test_the_environment_names_the_default_source(tmp_path, monkeypatch):
    monkeypatch.delenv("WARPTUNE_URL", raising=False)
    monkeypatch.delenv("WARPTUNE_BUNDLE", raising=False)
    monkeypatch.setattr(warptune.Client, "__init__", lambda *_: pytest.fail("no service was named"))
    assert kernel_from(None, Spec(AXPY)).evidence == "default"
    (tmp_path / "b.json").write_text(dump_bundle([entry(AXPY)]))
    monkeypatch.setenv("WARPTUNE_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("WARPTUNE_BUNDLE", str(tmp_path / "b.json"))
    assert kernel_from(None, Spec(AXPY)).evidence == "estimated"
    with pytest.warns(WarptuneWarning, match="is not tuned"):
        assert kernel_from(None, Spec(CENTRE)).evidence == "default"
    with pytest.warns(WarptuneWarning, match="cannot read the bundle"):
        assert kernel_from(tmp_path / "absent.json", Spec(AXPY)).evidence == "default"
