"""The gate on ops that write: NumPy stands in for the kernel, rightly and wrongly."""

import pytest

from tests.language.workloads import load
from tests.language.write_cases import CASES, NUMPY, document_of
from warptune_compiler.backend import sample_schedules, tuned_program
from warptune_compiler.core.targets import get_target
from warptune_compiler.frontend import parse_spec
from warptune_tuner.evaluators.emulation import run_gate
from warptune_tuner.gate.gate import Gate, as_array, memory_needed
from warptune_tuner.gate.numpy_machine import NumpyMachine
from warptune_tuner.gate.structure import touched_bytes


class Bench:
    def __init__(self, document, data_set="normal"):
        self.op = parse_spec(document).op
        self.gate = Gate(NumpyMachine(), self.op, self.op.combinations[0])
        self.gate.load(data_set)
        self.arrays = {placed.name: as_array(placed) for placed in self.gate.inputs}

    def fault(self, program):
        def run():
            variables = NUMPY | self.op.named(self.op.combinations[0]) | {"D": 16, "at": -2} | self.arrays
            exec(program, variables)
            for placed in self.gate.outputs:
                as_array(placed)[...] = variables[placed.name]

        return self.gate.check(run)


@pytest.mark.parametrize("name", CASES)
def test_numpy_passes_twice_and_doing_nothing_fails(name):
    updates, _, program = CASES[name]
    bench = Bench(document := document_of(updates, program))
    assert [bench.fault(document["program"]) for _ in range(2)] == [None, None]
    assert "elements are wrong" in bench.fault("y = 0")
    assert not bench.gate.reference.may_repeat and not bench.gate.untested_outputs()


def test_indices_are_distinct_spread_out_and_sometimes_negative_or_out_of_range():
    document = document_of("c", "c[i] = v")
    plain, negative, stray = (Bench(document, name).arrays["i"] for name in ("normal", "negative", "NaN and infinity"))
    assert len(set(plain)) == len(set(negative % 512)) == 64 and plain.min() < 32 and 480 < plain.max() < 512
    assert negative.min() < 0 < negative.max() and stray.min() < -512 and stray.max() >= 512


def test_a_two_level_table_gives_distinct_slots_in_range():
    inputs = {"c": "f32[4096, 4]", "v": "f32[32, 4]", "table": "i32[64]", "pos": "i32[32]"}
    program = "c[table[pos // 16] * 16 + pos % 16] = v"
    bench = Bench({"inputs": inputs, "program": program, "updates": "c"})
    assert bench.fault(program) is None and not bench.gate.reference.may_repeat


def test_a_stray_write_shows_in_other_rows_in_a_gap_and_in_another_input():
    bench = Bench(document_of("c", "c[i] = v") | {"layouts": {"c": {"strides": [-20, 1]}}})
    bench.arrays["row"] = min(set(range(512)) - set(bench.arrays["i"]))
    bench.arrays["gap"] = bench.gate.inputs[0].buffer.memory[16 * 8 :]
    assert f"c[{bench.arrays['row']}, 3] is" in bench.fault("c[i] = v; c[row, 3] += 1")
    assert "wrote to the input c" in bench.fault("c[i] = v; gap[0] += 1")
    assert "wrote to the input v" in bench.fault("c[i] = v; v += 1")
    assert bench.fault("c[i] = v") is None


def test_where_an_index_must_repeat_only_those_rows_go_unchecked():
    bench = Bench(document_of("c", "c[maximum(arange(T), 1)] += v"))
    assert bench.gate.reference.may_repeat
    assert bench.fault("c[1] = 77; c[2:T] += v[2:]") is None
    assert "c[2, 0]" in bench.fault("c[1:3] = 77; c[3:T] += v[3:]")


def test_an_uncertain_index_may_land_anywhere_in_its_own_row():
    document = {"inputs": {"x": "f32[8, 4]", "m": "i32[9, 4]"}, "updates": "m"}
    bench = Bench(document | {"program": "m[arange(8), argmax(sin(x), -1)] = 1"}, "tied")
    assert bench.fault("m[arange(8), 3 - x[:, ::-1].argmax(-1)] = 1") is None
    assert "m[8, 0]" in bench.fault("m[arange(8), x.argmax(-1)] = 1; m[8, 0] += 1")


def test_a_large_cache_costs_two_copies_to_check_and_only_its_rows_to_time():
    op = parse_spec(load("kv_cache_write")).op
    sizes = op.combinations[0]
    tensors, total = memory_needed(op, sizes)
    assert op.named(sizes) == {"T": 1, "N": 400_000} and total < 3.05 * tensors
    assert touched_bytes(op, op.symbols(sizes)) == 2 * 1024 * (2 + 1) + 8 + 2 * 4


# Inputs, updates, outputs and statements.
REAL_OPS = {
    "block table": (
        "c: bf16[40, 2, 16, 8]; table: i32[T, 4]; pos: i64[T]; k: bf16[T, 2, 8]",
        "c",
        "",
        "c[table[arange(T), pos // 16], :, pos % 16] = k",
    ),
    "convolution state": (
        "s: f32[20, 33, 4]; slot: i32[T]; x: f32[T, 33]",
        "s",
        "y",
        "w = concatenate([s[slot][:, :, 1:], x[:, :, None]], -1); y = sum(w, -1); s[slot] = w",
    ),
    "layer-wise optimiser": (
        "p: f32[T, 300]; g: f32[T, 300]; m: f32[T, 300]",
        "p m",
        "",
        "m *= 0.9; m += g; p -= m * sqrt(sum(p * p) / sum(m * m))",
    ),
    "running statistics": (
        "x: f32[T, 64]; r: f32[64]",
        "r",
        "y",
        "r[:] = 0.9 * r + 0.1 * mean(x, 0); y = x * rsqrt(mean(x * x, 1, keepdims=True))",
    ),
    "router": ("z: f32[T, 32]", "", "y", "v, i = topk(z, 4); y = zeros_like(z); y[arange(T)[:, None], i] = exp(v)"),
    "scaled cache": (
        "c: fp8[50, 3, 32]; scales: f32[50, 3]; slot: i64[T]; k: bf16[T, 3, 32]",
        "c scales",
        "",
        "s = max(abs(f32(k)), -1) / 448; c[slot] = f32(k) / s[..., None]; scales[slot] = s",
    ),
    "slices that may be empty": (
        "x: f16[T, 7]; m: bool[T, 7]",
        "x m",
        "y",
        "x[20:] = 1; x[5::-2, 1::3] = 2; m[-30:-12:3] = True; y = where(m, x, 0)",
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", REAL_OPS)
def test_a_real_op_passes_in_the_emulator(name):
    inputs, updates, outputs, program = REAL_OPS[name]
    document = {"inputs": dict(part.split(": ") for part in inputs.split("; ")), "sizes": {"T": [9]}}
    op = parse_spec(
        document | {"program": program.split("; "), "updates": updates.split(), "outputs": outputs.split()}
    ).op
    target = get_target("h100-sxm")
    for schedule in sample_schedules(op, 2, 0, target):
        fault, checked = run_gate(op, (9,), tuned_program(op, (9,), schedule, target))
        assert fault is None and "no data set" not in checked, schedule
