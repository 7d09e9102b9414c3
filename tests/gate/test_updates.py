"""The gate on ops that write: NumPy stands in for the kernel, rightly and wrongly."""

import pytest

from tests.language.workloads import load
from tests.language.write_cases import CASES, NUMPY, document_of
from warptune_compiler.frontend import parse_spec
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
