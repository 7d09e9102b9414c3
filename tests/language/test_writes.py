import numpy as np
import pytest

import warptune
from tests.language import write_cases
from tests.language.running import emulated
from tests.language.write_cases import CASES, check_against_numpy, document_of
from warptune import Spec, SpecError
from warptune_compiler.executable import Call
from warptune_runtime.errors import EmulationError

QUICK = ["a row's total comes back", "pairs turn in place", "a write between two reads", "a scatter into zeros"]


@pytest.mark.parametrize("name", CASES)
def test_a_case_takes_its_launches_and_keeps_its_key_when_printed(name):
    updates, launches, program = CASES[name]
    write_cases.check_key_survives_printing(document := document_of(updates, program))
    kernel = warptune.compile(document, target="h100-sxm")
    variants, op = kernel._variants, kernel.spec.op
    assert len(variants.program(variants.select(Call.tuned(op, op.combinations[-1]))).launches) == launches


@pytest.mark.parametrize("name", QUICK)
def test_a_case_matches_numpy(name):
    write_cases.check_case(name, emulated, schedules=1)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_a_case_matches_numpy_under_another_schedule_and_layout(name):
    write_cases.check_case(name, emulated, schedules=2)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 40))])
def test_a_random_program_matches_numpy(seed):
    write_cases.check_random_program(seed, emulated)


@pytest.fixture(scope="module")
def rows():
    return warptune.compile(document_of("c", "c[i] += v", width=2))


def test_an_index_out_of_range_writes_nothing(rows):
    cache, index = np.zeros((4, 2), int), np.array([4, -5, -1, 2**63 - 1, -(2**63), 2**32 + 1, 0])
    assert rows.emulate(cache, np.arange(14).reshape(7, 2), index) is None
    assert cache.tolist() == [[12, 13], [0, 0], [0, 0], [4, 5]]


def test_empty_inputs_write_nothing(rows):
    rows.emulate(np.zeros((0, 2), int), np.ones((3, 2), int), np.array([0, -1, 1]))
    rows.emulate(cache := np.zeros((3, 2), int), np.ones((0, 2), int), np.zeros(0, int))
    assert not cache.any()


@pytest.mark.parametrize("index", [[1, 1], [3, -1], [0, *range(4, 3000), 0]])
def test_emulate_reports_a_repeated_index_and_changes_nothing(rows, index):
    cache = np.zeros((4, 2), int)
    with pytest.raises(EmulationError, match=r"repeated index: .* c \(shape \(4, 2\)"):
        rows.emulate(cache, np.ones((len(index), 2), int), np.array(index))
    assert not cache.any()


def test_a_value_is_converted_and_broadcast_as_numpy_does():
    program = "x[0] = w[None, None]\nx[1] = 2.9\nq[:] = w * 1000\nh -= w / 4"
    inputs = {"x": "i32[2, 2]", "q": "fp8[2]", "h": "bf16[2]", "w": "f32[2]"}
    kernel = warptune.compile({"inputs": inputs, "program": program, "updates": "x, q, h"})
    arrays = [np.zeros((2, 2), "i4"), np.zeros(2, "float8_e4m3fn"), np.ones(2, "bfloat16"), np.float32([-1.5, 0.25])]
    kernel.emulate(*arrays)
    assert [array.astype(float).tolist() for array in arrays[:3]] == [[[-1, 0], [2, 2]], [-448, 256], [1.375, 0.9375]]


def test_adding_to_an_input_that_is_not_listed_only_rebinds_it():
    document = document_of("c", "v += 1; c[:T] = v")
    cache, values = np.zeros((3, 16), int), np.zeros((2, 16), int)
    warptune.compile(document).emulate(cache, values)
    assert (cache.sum(), values.sum()) == (32, 0)


@pytest.mark.parametrize(
    ("updates", "program", "words"),
    [
        ("", "y = v; c[i] = v", r"(?s)line 2.*'c', which is not listed.*updates: \[c\]"),
        ("", "y = c[1:]; y[0] = 1", "'c', which is not listed"),
        ("", "c += 1; c[0] = 1; y = c", "'c', which is not listed"),
        ("c", "c = c + 1", r"(?s)never writes to 'c'.*c\[:\] ="),
        ("x", "c[0] = 1", "'x' is not an input"),
        ("c", "c[i][0] = 1", "temporary copy"),
        ("c", "c[i] = e", r"cannot write i64\[N, 16\] to i64\[T, 16\]"),
        ("c", "c[0] = 2**63", "i64 cannot hold"),
        ("c", "c /= 2", "would turn i64"),
        ("c", "c[c > 0] = v[0]", "depends on the data"),
        ("c", "a = c.T.reshape(-1); a[0] = 1", "may be a copy of 'c'"),
        ("c", "a = c.contiguous(); c[0] = 1; y = a", "may share memory with 'c', which line 2"),
        ("c", "a = flip(c, 0); c[0] = 1; y = a", "may share memory with 'c'"),
        ("c", "c[0].expand(4, D)[0] = 1", "through a broadcast"),
        ("", "a = c + 1; b = a.reshape(-1); b[0] = 1; y = a", "may share memory with 'b'"),
        ("c", "c[at : at + T] = v", r"start \+ arange"),
        ("c", "at[...] = 1", "cannot write to a run-time"),
    ],
)
def test_a_write_that_cannot_be_kept_is_refused_with_its_cure(updates, program, words):
    with pytest.raises(SpecError, match=words):
        Spec(document_of(updates, program))


def test_an_updated_input_cannot_be_declared_with_elements_that_share_memory():
    with pytest.raises(SpecError, match=r"layouts\.c.*may share memory"):
        Spec(document_of("c", "c[i] = v") | {"layouts": {"c": {"strides": [0, 1]}}})


def test_the_key_has_what_is_updated_but_not_how_it_is_spelled():
    def key(updates, program):
        return Spec(document_of(updates, f"{program}; unused = e, i")).key

    assert (
        key("c e", "c[i] = v; e += 1")
        == key("e c", "e[...] = e + 1; a = c; a[i, :] = v")
        == "5c5acd20360e270e3fab8c376680d77c"
    )
    assert key("c", "c[:] = c + e") != key("e", "e[:] = c + e") != key("", "y = c + e")


def test_many_writes_to_one_result_still_make_one_kernel():
    program = "; ".join(["y = zeros_like(c)", *(f"y[:, {k}] = c[:, {31 - k}] + {k}" for k in range(32))])
    assert check_against_numpy(document_of("", program, 32), emulated).source.count("__global__") == 1


def test_the_plan_names_the_tensor_that_a_write_lands_in():
    plan = warptune.compile(document_of("c", "c[i] = v; y = zeros_like(e); y[j] = w")).show("plan")
    assert "in_c" in plan and "out_y" in plan and "workspace" not in plan
