import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import warptune
from tests.sdk.specs import AXPY, BF16, CENTRE, REVERSE, normal
from warptune import ArgumentError, ScheduleError, SpecError
from warptune._calls.arguments import scalar_values

X, W = normal(5, 64), normal(64, seed=1)


@pytest.fixture(scope="module")
def axpy():
    return warptune.compile(AXPY)


def test_one_output_comes_back_bare_with_default_or_given_scalars(axpy):
    np.testing.assert_allclose(axpy.emulate(X, W), 2 * X + W, atol=1e-6)
    for a in (-3, np.float32(-3), BF16.type(-3), np.array(-3.0)):
        np.testing.assert_allclose(axpy.emulate(X, W, a=a), -3 * X + W, atol=1e-6)
    assert axpy.emulate(X[:0], W).shape == (0, 64)


def test_out_takes_strided_views_and_none_entries():
    room = np.full((5, 128), 7, np.float32)
    y, m = warptune.compile(CENTRE).emulate(X, out=(room[:, ::2], None))
    assert y.base is room
    np.testing.assert_array_equal(m, X.max(-1, keepdims=True))
    np.testing.assert_array_equal(room[:, ::2], X - m)
    assert (room[:, 1::2] == 7).all()


def test_out_acts_as_if_all_inputs_were_read_first():
    x = normal(4096)
    expected = x[::-1] + 1
    assert warptune.compile(REVERSE).emulate(x, out=x) is x
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ((X,), {}, r"takes 2 inputs \(x, w\), but got 1"),
        ((X, W.astype(np.float64)), {}, "input w must have dtype f32 .* but has float64"),
        ((X, W.astype(">f4")), {}, "byte-swapped"),
        ((X, W[:60]), {}, "64"),
        ((X, list(W)), {}, "NumPy arrays, but input w is a list"),
        ((X, None), {}, "input w is a NoneType"),
        ((X, W), {"out": X[:3].copy()}, r"output y must have shape \(5, 64\), but out= has \(3, 64\)"),
        ((X, W), {"out": (None, None)}, r"1 output \(y\), but out= has 2"),
        ((X, W), {"out": np.broadcast_to(W, X.shape)}, "read-only"),
        ((X, W), {"b": 1.0}, "no scalar 'b'; its scalars are a"),
        ((X, W), {"a": "2"}, "scalar a must be a number"),
        ((X, W), {"a": np.ones(2)}, "scalar a must be a number"),
        ((X, W), {"a": 10**400}, "too large"),
        ((X, W), {"w": W}, "by position"),
    ],
)
def test_a_wrong_argument_says_what_was_expected_and_what_came(axpy, inputs, options, message):
    with pytest.raises(ArgumentError, match=message):
        axpy.emulate(*inputs, **options)


def with_scalar(program, default=0):
    inputs = {"ids": "i64[4]", "x": "f32[4]"}
    return warptune.compile({"inputs": inputs, "scalars": {"n": default}, "program": program, "outputs": ["y"]})


@pytest.mark.parametrize(
    ("program", "exact", "rounded"),
    [
        ("y = ids + i64(n)", 2**53, 2**53 + 1),
        ("y = x * n", 2**24 + 1, -(2**53) - 1),
        ("y = ids / n", 2**24 + 1, 2**63 - 1),
        ("y = i64(x * n)", 2**24 + 1, 2**63 - 1),
        ("y = f64(ids) == n", 2**24 + 1, 2**63 - 1),
        ("y = ids == n", 2**30, 2**24 + 1),
        ("y = x * (ids < n + 1)", 2**24, 2**24 + 1),
        ("y = where(x > 0, ids, n)", 2**24, -(2**24) - 1),
        ("y = arange(4) % n", 2**24, 2**31 - 1),
        ("y = i64(f32(n) * 2)", 2**24, 2**24 + 1),
    ],
)
def test_an_integer_scalar_that_would_be_rounded_is_refused(program, exact, rounded):
    kernel = with_scalar(program, exact)
    assert scalar_values(kernel.spec.op, {"n": exact}) == scalar_values(kernel.spec.op, {}) == (exact,)
    assert scalar_values(kernel.spec.op, {"n": float(rounded)}) == (float(rounded),)
    for value in (rounded, np.int64(rounded)):
        with pytest.raises(ArgumentError, match=f"scalar n .* would round {rounded}"):
            kernel.emulate(np.arange(4), W[:4], n=value)
    for default in (rounded, str(rounded)):
        with pytest.raises(SpecError, match=f"scalars.n: .* would round {rounded}"):
            with_scalar(program, default)


def test_host_arrays_are_pointed_to_emulate(axpy):
    with pytest.raises(ArgumentError, match=r"input x is in host memory.*emulate"):
        axpy(X, W)


def test_sampled_schedules_are_json_distinct_and_start_with_the_default():
    schedules = warptune.sample_schedules(CENTRE, 5, seed=1)
    assert len({json.dumps(schedule, sort_keys=True) for schedule in schedules}) == 5
    assert schedules == warptune.sample_schedules(CENTRE, 5, seed=1)
    kernels = [warptune.compile(CENTRE, schedule) for schedule in schedules]
    assert kernels[0].source == warptune.compile(CENTRE).source
    assert kernels[0].fingerprint == warptune.compile(CENTRE).fingerprint != kernels[1].fingerprint
    assert {kernel.evidence for kernel in kernels} == {"default"}


def test_a_kernel_survives_pickling():
    kernel = warptune.compile(CENTRE, warptune.sample_schedules(CENTRE, 2)[1], "a100-80gb")
    assert pickle.loads(pickle.dumps(kernel)).fingerprint == kernel.fingerprint


def test_bad_schedules_and_targets_are_refused():
    (schedule,) = warptune.sample_schedules(AXPY, 1)
    for bad in ([], {}, schedule | {"format": 99}, schedule | {"kernels": [{"strategy": "magic"}]}):
        with pytest.raises(ScheduleError):
            warptune.compile(AXPY, bad)
    with pytest.raises(ScheduleError, match="did you mean h100-sxm"):
        warptune.compile(AXPY, target="h100sxm")
    with pytest.raises(ArgumentError, match="0 or more"):
        warptune.sample_schedules(AXPY, -1)


def test_importing_loads_no_server_library_nor_cupy_nor_pytorch():
    script = "import sys, warptune; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split())
    assert "warptune_compiler" in loaded
    servers = {"fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "dbos", "psycopg", "optuna", "scipy"}
    assert not loaded & (servers | {"cupy", "torch", "numpy", "pydantic", "warptune_service", "warptune_tuner"})


def test_every_exported_name_can_be_imported():
    assert set(warptune.__all__) <= set(dir(warptune))
    assert all(callable(getattr(warptune, name)) for name in warptune.__all__)
    assert not hasattr(warptune, "nothing")
