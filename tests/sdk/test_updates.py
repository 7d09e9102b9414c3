"""Calls of ops that update their inputs: direct, emulated, as custom ops, and through C."""

import numpy as np
import pytest

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.sdk import exported
from tests.sdk.test_torch_op import torch  # noqa: F401
from warptune import ArgumentError, Spec, SpecError
from warptune_service.dashboard.code import sdk_snippet

STORE = {
    "inputs": {"cache": "f32[N, 4]", "rows": "f32[T, 4]", "slot": "i64[T]"},
    "sizes": {"N": [64], "T": [8]},
    "program": "cache[slot] = rows",
    "updates": ["cache"],
}
EXCHANGE = STORE | {"program": "old = cache[slot]\ncache[slot] = rows", "outputs": ["old"]}


def test_a_function_with_no_return_is_the_same_op():
    @warptune.op(sizes=STORE["sizes"], updates=["cache"])
    def store(cache: "f32[N, 4]", rows: "f32[T, 4]", slot: "i64[T]"):  # noqa: F821
        cache[slot] = rows

    assert store.key == Spec(STORE).key


def test_a_refused_emulation_leaves_the_arrays_as_they_were():
    kernel, cache, rows, slot = warptune.compile(EXCHANGE), np.zeros((6, 4), "f4"), np.ones((2, 4), "f4"), np.arange(2)
    repeated = np.lib.stride_tricks.as_strided(cache, strides=(0, 4))
    for arguments, out, words in [
        ((cache, cache[4:], slot), None, "cache is updated, but overlaps input rows"),
        ((cache, rows, slot), cache[4:], "overlaps out= for old"),
        ((repeated, rows, slot), None, "elements that share memory"),
        ((np.broadcast_to(cache, cache.shape), rows, slot), None, "must be writable"),
    ]:
        with pytest.raises(ArgumentError, match=words):
            kernel.emulate(*arguments, out=out)
    assert not cache.any()
    rows = cache[1:4:2]  # between the rows of the updated view
    rows += 1
    assert not kernel.emulate(cache[::2], rows, slot).any() and cache[:, 0].tolist() == [1, 1, 1, 1, 0, 0]


def launch_directly():
    kernel, log = warptune.compile(STORE), standin.Recorder()
    cache, slot = Interfaced(BASE, (64, 4)), Interfaced(BASE + MIB, (8,), "<i8")
    for _ in range(5):  # the later calls take the shortcut
        log.clear()
        assert kernel(cache, Interfaced(BASE + 2 * MIB, (8, 4)), slot) is None and len(log.launches()) == 1
    log.clear()
    with pytest.raises(ArgumentError, match="overlaps input rows"):
        kernel(cache, Interfaced(BASE + 32, (8, 4)), slot)
    with pytest.raises(ArgumentError, match="must be writable"):
        kernel(Interfaced(BASE, (64, 4), read_only=True), Interfaced(BASE + 2 * MIB, (8, 4)), slot)
    assert not log.launches()


def test_a_direct_call_launches_once_returns_none_and_checks_overlap_in_its_shortcut():
    standin.run(launch_directly)


@pytest.mark.parametrize("backend", [None, "aot_eager", pytest.param("inductor", marks=pytest.mark.long)])
def test_a_custom_op_declares_what_it_mutates(torch, backend):  # noqa: F811
    op = warptune.compile(STORE).as_torch_op()
    assert [argument.is_write for argument in op._schema.arguments] == [True, False, False]

    def step(cache, rows, slot):
        before = cache.sum()
        op(cache[1], rows + 1, slot)
        return cache.sum() - before

    cache, slot = torch.zeros(2, 6, 4), torch.tensor([5, 0])
    version, run = cache._version, torch.compile(step, backend=backend, fullgraph=True) if backend else step
    assert run(cache, torch.ones(2, 4), slot) == 16 and cache[1, :, 0].tolist() == [2, 0, 0, 0, 0, 2]
    assert cache._version > version


def test_an_op_that_updates_has_no_gradient(torch):  # noqa: F811
    with pytest.raises(SpecError, match="no backward op"):
        warptune.grad(EXCHANGE)
    kernel = warptune.compile(EXCHANGE)
    with pytest.raises(ArgumentError, match="no autograd"):
        kernel.as_torch_op(backward=kernel)


@pytest.mark.long
def test_the_exported_launcher_takes_the_cache_as_writable_and_refuses_an_overlap(tmp_path):
    library = exported.build(warptune.compile(STORE), "f", tmp_path)
    assert "f_launch(void* in_cache, const void* in_rows" in (tmp_path / "f.h").read_text()
    assert exported.launch(library, "f", BASE, BASE + 32, BASE + MIB, 64, 8, 0, 0) == 1
    assert exported.launch(library, "f", BASE, BASE + 32, BASE + MIB, 64, 0, 0, 0) == 0


def test_the_dashboards_snippet_assigns_nothing():
    snippet = sdk_snippet(Spec(STORE).op, STORE, "http://localhost", "h100-sxm", False)
    assert snippet.endswith("# kernel(cache, rows, slot)  # changes cache in place\n")
