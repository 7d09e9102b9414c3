"""`warptune.compare`, in the emulator."""

import contextlib
import math
from types import SimpleNamespace

import numpy as np
import pytest

import warptune
from tests.language.workloads import WORKLOADS, load
from tests.sdk.specs import AXPY, BF16, CENTRE, EXAMPLES, normal, rmsnorm
from tests.sdk.test_fuse import eager_norm, norm
from tests.sdk.test_torch_op import torch  # noqa: F401
from warptune import ArgumentError, Spec
from warptune._compare import comparison, racing, report
from warptune_runtime.timing import Timing


def test_each_side_is_measured_against_values_that_were_never_rounded():
    kernel = warptune.compile(Spec.load(EXAMPLES / "rmsnorm.yaml", {"T": [8], "H": 64}))
    x, g = normal(5, 64, dtype=BF16), normal(64, dtype=BF16)
    found = warptune.compare(kernel, rmsnorm, x, g, eps=0.5)
    (y, r), (wide_y, wide_r) = kernel.emulate(x, g, eps=0.5), rmsnorm(x, g, 0.5)
    assert found.errors["kernel"] == pytest.approx(
        {"y": abs(y.astype(float) - wide_y).max() / abs(wide_y).max(), "r": abs(r - wide_r).max() / wide_r.max()}
    )
    assert max(found.errors["function"].values()) < 1e-14 and not found.times_us
    assert [line.split()[0] for line in str(found).splitlines()] == ["rmsnorm", "kernel", "function", "Nothing"]


def test_a_wrong_function_is_pointed_out_and_the_callers_arrays_are_left_alone():
    def wrong(x, w):
        x += w
        return x

    x, w = normal(3, 64), normal(64, seed=1)
    found = warptune.compare(warptune.compile(AXPY), wrong, x, w)
    assert found.errors["kernel"]["y"] < 1e-7 < 0.1 < found.errors["function"]["y"]
    assert "The function's y is further" in str(found) and "kernel's" not in str(found)
    assert (x == normal(3, 64)).all()


@pytest.mark.long
def test_a_fused_function_is_compared_on_tensors_that_need_gradients(torch):  # noqa: F811
    x, w = torch.randn(8, 3).T, torch.randn(8, requires_grad=True)
    found = warptune.compare(norm, eager_norm, x, w=w, eps=0.5)
    assert all(0 < errors["result"] < 1e-6 for errors in found.errors.values())


@pytest.mark.long
def test_updates_bits_and_integers_are_compared():
    program = "cache[slot] = x * 3\nbits = bitcast(x * 0.1, i32) >> 23"
    inputs = {"cache": "f32[4, 2]", "slot": "i64[1]", "x": "f32[1, 2]"}
    kernel = warptune.compile({"inputs": inputs, "updates": ["cache"], "program": program, "outputs": ["bits"]})

    def function(cache, slot, x):
        cache[slot] = x * 3
        return np.array([[123, 0]])

    cache = np.ones((4, 2), np.float32)
    found = warptune.compare(kernel, function, cache, np.array([2]), np.float32([[1, 2]]))
    assert found.errors == {"kernel": {"bits": 0, "updated cache": 0}, "function": {"bits": 0.5, "updated cache": 0}}
    assert (cache == 1).all()


@pytest.mark.long
def test_every_example_has_a_wide_form_with_its_shapes():
    for kernel in (warptune.compile(load(name)) for name in WORKLOADS):
        op, wide = kernel.spec.op, comparison._wide_kernel(kernel).spec.op
        expected = [*op.outputs, *(op.inputs[position] for position in op.updates)]
        assert wide.inputs == op.inputs and [y.shape for y in wide.outputs] == [y.shape for y in expected]
        assert not {"f32", "bf16", "f16"} & {str(y.dtype) for y in wide.outputs}


@pytest.mark.parametrize(
    ("found", "expected"), [([4, np.nan, np.inf], 0), ([3, np.nan, np.inf], 0.25), ([4, 0, np.inf], math.inf)]
)
def test_a_nan_or_an_infinity_must_be_matched(found, expected):
    assert report.error_of(np.array(found), np.array([4, np.nan, np.inf])) == expected


def test_bad_requests_are_refused():
    kernel, x = warptune.compile(CENTRE), normal(2, 64)
    for arguments, message in [
        ((CENTRE, abs, x), "a Kernel or a fused function"),
        ((kernel, x, x), "and then a function"),
        ((kernel, abs, x.tolist()), "PyTorch, CuPy or NumPy"),
        ((kernel, abs, x, x), "takes 1 input"),
        ((kernel, lambda x: x[0], x), r"gives y the shape \(64,\)"),
        ((kernel, lambda x: (x, x, x), x), "returns 3 values"),
        ((kernel, lambda x: None, x), "returns none"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            warptune.compare(*arguments)


def test_a_side_that_cannot_be_captured_is_left_out_of_the_race(monkeypatch):
    """With a timer that takes what a side returns for its time."""
    timer = SimpleNamespace(
        copies=lambda nbytes: 2,
        record=lambda work, nbytes, copies, capture: work(copies - 1),
        compare=lambda recordings: [Timing.of([time]) for time in recordings],
    )
    monkeypatch.setattr(racing.timing, "Timer", lambda device: timer)
    monkeypatch.setattr(racing.driver, "get_device", lambda ordinal: None)
    sides = {"kernel": lambda x: 2.0, "function": lambda x: 1 / 0, "torch.compile": lambda x: 3.0}
    found = report.ComparisonReport("op", {side: {"y": 0} for side in sides})
    racing.race(found, sides, racing.Arguments([normal(2)], {}), 8, 0, on_tensors=False)
    assert found.times_us == {"kernel": 2, "torch.compile": 3}
    assert "1.50x" in str(found) and "function was not timed" in str(found)


def test_a_wait_inside_a_capture_is_refused_before_the_capture_ends():
    """PyTorch's own calls at the two ends of a capture do wait."""
    modes, at_the_ends = [1], []

    @contextlib.contextmanager
    def graph(*arguments, **options):
        at_the_ends.append(modes[-1])
        try:
            yield
        finally:
            at_the_ends.append(modes[-1])

    def body():
        raise RuntimeError(modes[-1])

    cuda = SimpleNamespace(
        CUDAGraph=object, graph=graph, get_sync_debug_mode=lambda: modes[-1], set_sync_debug_mode=modes.append
    )
    with pytest.raises(RuntimeError, match="error"):
        racing.capture_with_pytorch(cuda, None, body)
    assert at_the_ends == [1, 1]
