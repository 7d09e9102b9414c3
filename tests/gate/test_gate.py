import numpy as np
import pytest

from harness.host_gate import check_outputs, make_inputs
from tests.gate.support import WORKLOADS, Trial, run_plainly, task_of, workload
from warptune_compiler.core.errors import ArgumentError
from warptune_tuner.gate import structure
from warptune_tuner.gate.data import DATA_SETS


@pytest.mark.parametrize("name", WORKLOADS)
def test_accepts_a_right_kernel_and_notices_one_wrong_element_of_each_output(name):
    trial = Trial(workload(name, 2**12))
    assert trial.faults() == []
    assert trial.gate.untested_outputs() == []
    for position, output in enumerate(trial.outputs):

        def spoiled(output=output):
            trial.right()
            last = (-1,) * output.ndim
            output[last] = not output[last] if output.dtype == bool else float(output[last]) * 1.25 + 1

        faults = trial.faults(spoiled, ["positive"])
        assert faults and f"{trial.gate.results[position].name}[" in faults[0]


@pytest.mark.parametrize(
    "program",
    [
        "y = prod(x, 1)",
        "y = prod(f64(x), 0)",
        "y = prod(n, 1) + sum(n) + max(u, 1) - min(n, 1)",
        "y = argmin(x, 0) + argmax(n, 0) + argmax(u) + argmin(b, 0)",
        "y = argmax(exp(x), 1)",
        "y = take_along_axis(x, argmax(tanh(x), 1)[:, None], 1)",
        "y = x[n[:, 0], n[:, 1]]",
        "y = x[i64(x * 9)[:, 0]]",
        "y = any(b, 1) ^ all(x < 2, 1)",
        "y = sum(sin(x) > 0.5, 1) * 3 // 2",
        "y = i8(x * 100) * i8(n) + (u >> 2)",
        "y = var(x, 1) + std(f16(x), 1) + logsumexp(x, 1)",
        "y = log_softmax(f64(x), 0)",
        "y = fp8(gelu(bf16(x)))",
        "y = concatenate([x[:, ::-1], x[:, :0], f32(n)], 1).T.reshape(-1)[3::5]",
        "y = x % 0.7 + x // 0.3 + abs(x) ** x",
        "y = sum(x[:0], 0) + mean(x[:, :0])",
        "y = x[:0] * 2",
        "y = arctan2(x, x[::-1]) + atan2(sin(x) * 0, n)",
        "y = b",
        "y = arange(7) * 1.5",
    ],
)
def test_accepts_a_right_kernel_for_the_rest_of_the_language(program):
    assert Trial(task_of(program, x="f32[19, 40]", n="i32[19, 40]", u="u8[19, 40]", b="bool[19, 40]")).faults() == []


@pytest.mark.parametrize("dtype", ["f32", "bf16", "fp8", "i32", "bool"])
def test_rejects_a_half_written_output_even_after_a_right_kernel(dtype):
    trial = Trial(task_of("y = x", x=f"{dtype}[64, 32]"))
    assert trial.faults(data_sets=["normal"]) == []

    def half():
        trial.outputs[0][:32] = trial.inputs[0][:32]

    [fault] = trial.faults(half, ["normal"])
    assert "y[32, 0]" in fault and "1,024 of 2,048" in fault


@pytest.mark.parametrize(("program", "term"), [("sum(f32(x))", np.positive), ("sum(f32(x) ** 2)", np.square)])
@pytest.mark.parametrize("dropped", [0, 123_457, -1])
def test_rejects_a_long_sum_that_drops_one_element(program, term, dropped):
    trial = Trial(task_of(f"y = {program}", x="bf16[300000]"))

    def kernel():
        trial.outputs[0][...] = term(np.delete(trial.inputs[0], dropped).astype(np.float32)).sum()

    assert trial.faults(kernel, ["small integers"])


def test_a_sum_of_random_signs_is_exact_though_its_magnitudes_pass_what_f32_can_count():
    trial = Trial(task_of("y = sum(x)", x="f32[2000]"))
    trial.gate.load("small integers")
    trial.inputs[0][...] *= 2**14
    [expected] = trial.gate.reference.expected
    for random_signs in (True, False):
        trial.gate.reference.compute(random_signs)
        assert np.array_equal(expected.first.memory, expected.second.memory) == random_signs


def test_accepts_the_longest_chain_of_additions_that_the_compiler_allows():
    trial = Trial(task_of("y = sum(x * 0.1)", x="f32[65536]"))

    def chained():
        chains = np.cumsum((trial.inputs[0] * np.float32(0.1)).reshape(64, 1024), 1)
        trial.outputs[0][...] = np.cumsum(chains[:, -1])[-1]

    assert trial.faults(chained) == []


def test_rejects_a_sum_kept_in_the_narrow_type():
    trial = Trial(task_of("y = sum(x, 0)", x="f16[3000, 2]"))

    def narrow():
        trial.outputs[0][...] = np.cumsum(trial.inputs[0], 0)[-1]

    assert trial.faults(narrow, ["positive"])


def test_rejects_padding_in_a_max():
    trial = Trial(task_of("y = max(x, 1)", x="f32[8, 100]"))

    def padded():
        trial.outputs[0][...] = np.pad(trial.inputs[0], ((0, 0), (0, 28))).max(1)

    assert "on negative data" in trial.faults(padded)[0]


def test_rejects_a_max_that_loses_nan_and_an_argmax_that_takes_the_last_tie():
    trial = Trial(task_of("y = max(x, 1)", x="f32[8, 100]"))
    assert "NaN" in trial.faults(lambda: np.copyto(trial.outputs[0], np.nanmax(trial.inputs[0], 1)))[0]
    trial = Trial(task_of("y = argmax(x, 1)", x="f32[8, 100]"))
    assert "tied" in trial.faults(lambda: np.copyto(trial.outputs[0], 99 - trial.inputs[0][:, ::-1].argmax(1)))[0]


def test_accepts_welford_but_rejects_the_variance_formula_that_cancels():
    trial = Trial(task_of("y = var(x, 1)", x="f32[16, 200]"))
    [x], [y] = trial.inputs, trial.outputs

    def welford():
        mean, squares = np.zeros(16, np.float32), np.zeros(16, np.float32)
        for count, column in enumerate(x.T, 1):
            step = column - mean
            mean = mean + step / np.float32(count)
            squares = squares + step * (column - mean)
        y[...] = squares / np.float32(200)

    assert trial.faults(welford) == []
    assert "large mean" in trial.faults(lambda: np.copyto(y, (x * x).mean(1) - x.mean(1) ** 2))[0]


@pytest.mark.parametrize("guarded", [True, False])
def test_accepts_online_softmax_only_if_it_survives_a_masked_start(guarded):
    trial = Trial(task_of("y = logsumexp(x, 1)", x="f32[16, 200]"))
    [x], [y] = trial.inputs, trial.outputs

    def online():
        top, total = np.full(16, -np.inf, np.float32), np.zeros(16, np.float32)
        for column in x.T:
            higher = np.maximum(top, column)
            base = np.where(np.isinf(higher) & guarded, np.float32(0), higher)
            top, total = higher, total * np.exp(top - base) + np.exp(column - base)
        y[...] = np.log(total) + np.where(np.isinf(top), np.float32(0), top)

    assert bool(trial.faults(online, ["normal", "large mean", "masked"])) != guarded


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "scale", ["* rsqrt(mean(d * d, {0}, keepdims=True) + 1e-5)", "/ sqrt(eps + var(x, {0}, keepdims=True))"]
)
def test_rejects_a_norm_that_subtracts_one_mean_and_takes_the_variance_about_another(axis, scale):
    program = f"d = x - mean(x, {{0}}, keepdims=True)\ny = d {scale}".format(axis)
    trial = Trial(task_of(program, more={"scalars": {"eps": 1e-5}}, x="f32[100, 100]"))
    [x], [y] = trial.inputs, trial.outputs

    def two_means():
        mean = np.cumsum(x, axis).take([-1], axis) / np.float32(100)
        y[...] = (x - mean) / np.sqrt(x.astype(np.float64).var(axis, keepdims=True) + 1e-5)

    assert trial.faults() == []
    assert trial.faults(two_means, ["constant rows"])


def test_only_a_rows_own_sum_of_squares_limits_it():
    program = "y = x * rsqrt(sum(x * x, 1) + 1e-5)"  # each column is scaled by a row's sum
    trial = Trial(task_of(program, x="f32[2, 2]"))
    trial.inputs[0][...] = [[1, 1000], [0, 0.5]]
    assert check_outputs(trial.task.op, (), trial.inputs, run_plainly(trial.task.op, (), trial.inputs)) is None


def test_rejects_a_quotient_by_a_rounded_reciprocal():
    trial = Trial(task_of("y = max(u8(x / max(x, 1, keepdims=True) * 255), 1)", x="f32[64, 2]"))
    [x], [y] = trial.inputs, trial.outputs
    assert trial.faults() == []
    assert trial.faults(
        lambda: np.copyto(y, (x * (1 / x.max(1, keepdims=True)) * 255).astype(np.uint8).max(1)), ["positive"]
    )


def test_rejects_a_kernel_that_skips_a_written_rounding():
    trial = Trial(task_of("y = f32(bf16(x)) * 3", x="f32[100]"))
    assert trial.faults(lambda: np.copyto(trial.outputs[0], trial.inputs[0] * 3), ["normal"])


@pytest.mark.parametrize(("offset", "side"), [(100, "past the end"), (5000, "past the end"), (-1, "before the start")])
def test_rejects_a_write_outside_the_output(offset, side):
    trial = Trial(task_of("y = x + 1", x="f32[100]"))
    region = trial.gate.outputs[0].region

    def kernel():
        trial.right()
        region.whole[region.start + 4 * offset :][:4] = 0

    assert trial.faults(kernel, ["normal"]) == [f"on normal data, it wrote {side} of y"]
    assert trial.faults(data_sets=["normal"]) == []


def test_rejects_an_overrun_that_copies_what_lies_past_its_input():
    trial = Trial(task_of("y = x + 1", x="f32[100]"))
    source, target = trial.gate.inputs[0].region, trial.gate.outputs[0].region

    def kernel():
        trial.right()
        target.whole[target.start + 400 :][:16] = source.whole[source.start + 400 :][:16]

    assert trial.faults(kernel, ["normal"]) == ["on normal data, it wrote past the end of y"]


def test_rejects_a_write_to_an_input_and_restores_it():
    trial = Trial(task_of("y = x + 1", x="f32[100]"))
    trial.gate.load("normal")
    before = trial.inputs[0].copy()

    def kernel():
        trial.right()
        trial.inputs[0][7] = 0

    assert "wrote to the input x" in trial.gate.check(kernel)
    np.testing.assert_array_equal(trial.inputs[0], before)
    assert trial.gate.check(trial.right) is None


def test_screens_on_data_inside_the_ops_domain():
    assert Trial(workload("black_scholes", 500)).gate.load_most_informative() == "positive"
    assert Trial(workload("rmsnorm", 500)).gate.load_most_informative() == "normal"


def test_says_so_when_no_data_set_gives_a_number():
    trial = Trial(task_of("y = sqrt(-1 - x * x)\nz = x", "y z", x="f32[50]"))
    assert trial.faults() == []
    assert trial.gate.describe() == "x[50] (no data set gave a number for y)"


@pytest.mark.parametrize("data_set", DATA_SETS)
def test_gather_indices_are_in_range_and_spread_over_it(data_set):
    task = task_of("y = table[outer[inner]]", table="f32[50, 3]", outer="i8[300]", inner="i64[4000]")
    _, outer, inner = make_inputs(task.op, task.sizes, data_set)
    for index, extent in ((outer, 50), (inner, 300)):
        assert -extent <= index.min() and index.max() < extent and np.ptp(index) > 0.9 * extent


def test_inputs_have_the_layout_that_the_spec_is_tuned_for():
    task = task_of("y = x * 2", more={"layouts": {"x": {"strides": [50, 2], "offset": 3}}}, x="f16[6, 20]")
    [x] = make_inputs(task.op, task.sizes)
    assert (x.strides, x.ctypes.data % 256) == ((100, 4), 6)
    assert Trial(task).faults() == []


def test_normal_data_is_normal_and_differs_between_inputs_and_seeds():
    task = task_of("y = a + b", a="f32[20000]", b="f32[20000]")
    (a, b), (again, _), (other, _) = (make_inputs(task.op, task.sizes, seed=seed) for seed in (0, 0, 1))
    assert abs(a.mean()) < 0.03 and abs(a.std() - 1) < 0.03 and np.array_equal(a, again)
    assert abs(np.corrcoef([a, b, other])[0, 1:]).max() < 0.03


def test_a_deep_graph_that_reads_at_ever_more_places_is_evaluated_in_stages():
    steps = ["x = concatenate([x[1:], x[:1]]) + x[::-1] * 0.25"] * 40 + ["x = abs(x) * 0.99"] * 300
    task = task_of("\n".join([*steps, "y = x"]), x="f64[11]")
    assert len(structure.stored_nodes(task.op)) > 5
    assert Trial(task).faults(data_sets=["normal"]) == []


def test_check_outputs_takes_any_strides_and_scalars_and_refuses_a_wrong_shape():
    task = task_of("y = x * k", more={"scalars": {"k": 2.0}}, x="f32[4, 3]")
    x = np.arange(12, dtype=np.float32).reshape(3, 4).T
    assert check_outputs(task.op, (), [x], run_plainly(task.op, (), [x])) is None
    assert check_outputs(task.op, (), [x], [x * 3], [3.0]) is None
    assert check_outputs(task.op, (), [x], [x * 3]) == "y[0, 1] is 12.0 but should be 8.0 (11 of 12 elements are wrong)"
    with pytest.raises(ArgumentError, match=r"y is float32\[3, 4\]"):
        check_outputs(task.op, (), [x], [x.T])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_signalling_nan_in_an_output_is_named_with_no_warning():
    task = task_of("y = x * 2", x="f32[1]")
    signalling = np.array([0x7FA00000], np.uint32).view(np.float32)
    fault = check_outputs(task.op, (), [np.ones(1, np.float32)], [signalling])
    assert fault == "y[0] is nan but should be 2.0 (1 of 1 elements are wrong)"
