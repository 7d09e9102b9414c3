"""The gate's rules for scans, top-k and bincount."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.host_device import HostDevice
from harness.needs import needs_compiler
from tests.gate.support import Trial, run_plainly, task_of
from tests.gate.test_cuda_machine import assert_same_gate
from warptune_runtime.nvrtc import compile_program
from warptune_tuner.evaluators.shrinking import Shrinker
from warptune_tuner.gate import numpy_machine
from warptune_tuner.gate.cuda_machine import CudaMachine

INPUTS = {"x": "f32[3, 700]", "n": "i32[3, 700]"}
EVERY_RULE = "y = cumsum(x, 1) * cumprod(x, 0)\nz = topk(exp(x), 3)[0] + topk(n, 3)[1] + bincount(n, 3)"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("cumsum(x, 1)", "cumsum(where(arange(700) == 350, 0, x), 1)"),
        ("cumsum(x, 1)", "f32(cumsum(bf16(x), 1))"),
        ("cumsum(n, 0)", "i64(i32(cumsum(n, 0)))"),
        ("cumprod(x, 1)", "cumprod(x * 1.001, 1)"),
        ("topk(x, 5)[1]", "699 - topk(x[:, ::-1], 5)[1]"),
        ("topk(x, 5)[0]", "topk(where(isnan(x), -inf, x), 5)[0]"),
        ("topk(exp(x), 5)[1]", "topk(exp(x), 5)[1][:, ::-1]"),
        ("topk(softmax(x, 1), 5)[0]", "topk(softmax(x, 1), 6)[0][:, 1:]"),
        ("bincount(n, 40)", "bincount(n % 40, 40)"),
        ("bincount(n, 40)", "bincount(minimum(n, 39), 40)"),
        ("bincount(i32(exp(x)), 9)", "bincount(i32(exp(x) + 0.5), 9)"),
    ],
)
def test_a_right_kernel_passes_and_a_wrong_one_fails(right, wrong, monkeypatch):
    monkeypatch.setattr(numpy_machine, "CHUNK", 512)  # so that a scan carries from chunk to chunk
    trial, other = Trial(task_of(f"y = {right}", **INPUTS)), task_of(f"y = {wrong}", **INPUTS)

    def mistaken():
        trial.outputs[0][...] = run_plainly(other.op, (), trial.inputs)[0]

    assert trial.faults() == []
    assert trial.faults(mistaken)


def test_the_order_of_values_that_rounding_could_swap_is_free():
    trial = Trial(task_of("y = topk(exp(x), 2)[1]", x="f32[1, 40]"))
    trial.gate.load("normal")
    trial.inputs[0][0] = [0.25, np.nextafter(np.float32(0.25), 1), *np.zeros(38)]
    trial.gate.reference.compute()
    for answer, wrong in (([0, 1], 0), ([1, 0], 0), ([1, 2], 1)):
        trial.outputs[0][0] = answer
        assert trial.gate.comparisons[0].run().wrong == wrong


@pytest.mark.long
def test_traced_passes_agree_with_numpy_and_compile_for_a_gpu():
    needs_compiler()
    programs = []

    class Recording(HostDevice):
        def compile(self, program):
            programs.append(program)
            return super().compile(program)

    with ThreadPoolExecutor(2) as compilers:
        assert_same_gate(task_of(EVERY_RULE, "y z", **INPUTS), CudaMachine(Recording(), compilers))
    for word in ("insert_ranked(", "add(b", "own0"):
        assert compile_program(next(program for program in programs if word in program.kernels)).image


def test_shrinking_keeps_k_within_the_row():
    small = Shrinker(task_of("y = topk(x, 60)[0]", x="f32[4096, 4096]")).shrink(2000)
    assert small.elements <= 2000 and small.op.outputs[0].shape[1].value <= small.op.inputs[0].shape[1].value
