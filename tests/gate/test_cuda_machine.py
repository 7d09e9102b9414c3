"""The traced kernels, built by the host's compiler, against the same passes in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.host_device import HostDevice
from harness.needs import needs_compiler
from tests.gate.support import WORKLOADS, Trial, task_of, workload
from warptune_compiler.core.dtypes import DType
from warptune_runtime.nvrtc import compile_program
from warptune_tuner.gate import cuda_machine
from warptune_tuner.gate.cuda_machine import CudaMachine
from warptune_tuner.gate.gate import Gate
from warptune_tuner.gate.machine import Accumulator, FlatArray, new_buffer, numpy_dtype

EVERY_RULE = """
a = sum(tanh(x) * sigmoid(x) / (erf(x) + 2) + sin(x) * cos(x) + expm1(x) % 3 + x // 2 + abs(x) ** x, 1) + prod(x, 1)
a = sinh(a) / cosh(a) + arctan2(a, x[:, 0])
b = log1p(exp2(a)) + rsqrt(abs(log2(a))) + floor(a) + ceil(a) + rint(a) + sign(a) + sqrt(log(a)) + max(exp(x), 1)
k = (i32(a) << 2) + (n // 3) * (n % 5) - (n >> 1) + (~n ^ abs(n) | 1) + argmin(x, 1) + isnan(a) + isinf(b)
v = x[:, 0]
c = tan(v) + arcsin(v) + arccos(v) + arctan(v) + arcsinh(v) + arctanh(v) + cbrt(v) + erfc(v) + erfinv(v) + trunc(v)
c = fmax(c, arccosh(v)) + fmin(log10(v), lgamma(v)) + copysign(hypot(v, b), a) + fmod(v, 0.3) + signbit(v) + fmod(n, 7)
d = ldexp(nextafter(v, b), n) + bitcast(bitcast(bf16(v), u16) >> 1, f16) + pack_fp4(v, c) + f32(e5m2(a))
e, f = e8m0(v), bitcast(e8m0(d), e5m2)
y = concatenate([f16(b), f16(k), f16(x[:, 0][n])])
z = i16(n) * 999
"""


@pytest.fixture
def machine():
    needs_compiler()
    with ThreadPoolExecutor(2) as compilers:
        yield CudaMachine(HostDevice(), compilers)


def values(buffer):
    with np.errstate(invalid="ignore"):
        return buffer.memory.view(numpy_dtype(buffer.dtype)).astype(np.float64)


def assert_same_gate(task, machine):
    traced, plain = Trial(task, machine), Trial(task)
    for data_set in plain.gate.data_sets:
        assert traced.faults(data_sets=[data_set]) == []
        plain.gate.load(data_set)
        for ours, theirs in zip(traced.gate.inputs, plain.gate.inputs, strict=True):
            np.testing.assert_array_equal(values(ours.buffer), values(theirs.buffer))
        for ours, theirs in zip(traced.gate.reference.expected, plain.gate.reference.expected, strict=True):
            np.testing.assert_allclose(values(ours.first), values(theirs.first), 1e-6, 1e-12)
            np.testing.assert_allclose(values(ours.second), values(theirs.second), 1e-6, 1e-12)
    return traced


def test_traced_passes_agree_with_numpy_on_every_rule(machine):
    traced = assert_same_gate(task_of(EVERY_RULE, "y z c d e f", x="f32[33, 21]", n="i32[33]"), machine)
    assert "should be" in traced.faults(lambda: None, ["positive"])[0]


@pytest.mark.long
def test_traced_passes_agree_with_numpy_on_writes_and_random_numbers(machine):
    program = "y = c[i] + uniform(7, i)[:, None]\nc[i, ::2] = y[:, 1::2]\nc[arange(9), argmax(exp(y), 1)] = 0"
    assert_same_gate(task_of(program, more={"updates": "c"}, c="f32[33, 6]", i="i32[9]"), machine)


@pytest.mark.long
@pytest.mark.parametrize("name", WORKLOADS)
def test_traced_passes_agree_with_numpy_on_each_workload(name, machine):
    assert_same_gate(workload(name, 2**12, "fast"), machine)


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.FP8])
def test_every_narrow_float_is_loaded_and_stored_exactly(dtype, machine):
    count = 256**dtype.itemsize
    source = FlatArray(np.arange(count, dtype=f"u{dtype.itemsize}").view(np.uint8), dtype)
    wide, back = new_buffer(machine, DType.F64, count), new_buffer(machine, dtype, count)

    def body(xp, coords):
        for target in (wide, back):
            xp.store(target, coords[0], xp.load(source, coords[0]))

    machine.each([count], body)()
    np.testing.assert_array_equal(values(wide), values(source))
    np.testing.assert_array_equal(values(back), values(source))


@pytest.mark.parametrize("axes", [(0, 2), (1,), (0, 1, 2)])
def test_a_fold_in_several_levels_meets_each_term_once(axes, machine, monkeypatch):
    monkeypatch.setattr(cuda_machine, "FOLD_CHAIN", 3)
    data = np.random.default_rng(0).integers(-(2**62), 2**62, (7, 101, 13))
    source = FlatArray(data.reshape(-1).view(np.uint8), DType.I64)

    def body(xp, coords):
        return dict.fromkeys(("sum", "max"), xp.load(source, (coords[0] * 101 + coords[1]) * 13 + coords[2]))

    totals, step = machine.fold(data.shape, axes, {kind: Accumulator(kind, DType.I64) for kind in ("sum", "max")}, body)
    step()
    for kind, total in totals.items():
        right = getattr(data, kind)(axes).reshape(-1)
        np.testing.assert_array_equal(total.memory.view(np.int64)[: len(right)], right)


class Compiling(HostDevice):
    """Allocates nothing, and gives the passes to NVRTC."""

    def __init__(self):
        self.cubins = []

    def allocate(self, nbytes):
        return range(nbytes)

    def compile(self, program):
        self.cubins.append(None)  # stays there if it fails
        self.cubins[-1] = compile_program(program)


def test_the_passes_of_a_real_size_op_compile_for_a_gpu():
    task, device = workload("cross_entropy", math="fast"), Compiling()
    with ThreadPoolExecutor(1) as compilers:
        Gate(CudaMachine(device, compilers), task.op, task.sizes)
    assert len(device.cubins) > 8 and all(cubin and cubin.image for cubin in device.cubins)
