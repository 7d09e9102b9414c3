import math
import struct

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import warptune
from harness import standin
from harness.arrays import BASE, MIB, Interfaced
from tests.backend.helpers import EXAMPLES, assert_right, default_program, example, op_of, spec
from warptune_compiler.core.dtypes import DType
from warptune_compiler.graph.nodes import Map, Scalar, topological
from warptune_compiler.planning.rewrite import rewrite
from warptune_runtime.machine_code import opcodes, uses_f64
from warptune_runtime.nvrtc import compile_program

STEP = {"b": 0.9, "step": {"type": "i64", "default": 3}}
MIXED = spec(
    "y = x / (1 - b**step) + sqrt(b * T) + exp(2.0) * mean(x, 0) + (x // b)\n"
    "z = where(b > 0.5, h, b) + bf16(n) + bf16(n + step**2 % 5)\n"
    "u = i32(step << 2) + i32(n) * (step > 2)",
    {"x": "f32[T, 40]", "h": "bf16[40]", "n": "i64[40]"},
    "y z u",
    scalars=STEP,
    sizes={"T": [9]},
)
WITHOUT_F64 = [path.stem for path in sorted(EXAMPLES.glob("*.yaml")) if "f64" not in path.read_text()]


def f64_opcodes(document):
    code = opcodes(compile_program(default_program(document)).image)
    return {opcode for counts in code.values() for opcode in counts if uses_f64(opcode)}


def test_no_example_leaves_f64_or_arithmetic_on_scalars_in_its_graph():
    for name in WITHOUT_F64:
        for node in topological(rewrite(op_of(example(name)))[0]):
            assert node.dtype is not DType.F64, name
            assert not isinstance(node, Map) or node.op == "cast" or not all(isinstance(a, Scalar) for a in node.args)


@pytest.mark.long
@pytest.mark.parametrize("name", WITHOUT_F64)
def test_no_example_has_an_f64_instruction_unless_it_asks_for_f64(name):
    assert not f64_opcodes(example(name))


def test_scalars_sizes_and_casts_need_no_f64_instruction():
    assert not f64_opcodes(MIXED)
    assert f64_opcodes(spec("y = f32(f64(x) * b)", {"x": "f32[64]"}, scalars=STEP))
    assert_right(MIXED)


@pytest.mark.parametrize(("name", "function"), [("erfinv", scipy.special.erfinv), ("lgamma", scipy.special.gammaln)])
def test_special_functions_of_a_scalar_are_the_hosts(name, function):
    assert not f64_opcodes(spec(f"y = x * {name}(b)", {"x": "f32[64]"}, scalars=STEP))
    kernel = warptune.compile(spec(f"y = x * {name}(b)", {"x": "f64[1]"}, scalars=STEP))
    values = [1e-300, 1e-17, 1e-16, -3e-9, 0.01, 0.49, -0.5, 0.9, 1 - 2**-53, 1.0, 2.5, 1e308]
    found = [kernel.emulate(np.ones(1), b=value)[0] for value in values]
    np.testing.assert_allclose(found, function(values), 1e-15, 4e-16 * (name == "lgamma"))  # SciPy's own error


def test_nextafter_of_scalars_steps_in_their_own_type_with_no_f64_instruction():
    assert not f64_opcodes(spec("y = x * nextafter(b, 2) * nextafter(f32(b), 2)", {"x": "f32[64]"}, scalars=STEP))
    program = "p = x * nextafter(b, 2)\nq = x * nextafter(f32(b), 2)\nr = x * nextafter(f32(1), f32(2))"
    kernel = warptune.compile(spec(program, {"x": "f64[1]"}, "p q r", scalars=STEP))
    assert [each[0] for each in kernel.emulate(np.ones(1), b=1.0)] == [1 + 2**-52, 1 + 2**-23, 1 + 2**-23]


def test_huge_angles_are_reduced_without_f64():
    words = np.random.default_rng(0).integers(0x47000000, 0x7F800000, 50000, np.uint32)
    x = np.concatenate([words, words | 1 << 31, [0x6F79BE45, 0x7F7FFFFF, 0x7F800000]]).astype("u4").view("f4")
    document = spec("s = sin(x)\nc = cos(x)\nt = tan(x)", {"x": f"f32[{len(x)}]"}, "s c t")
    assert not f64_opcodes(document)
    for found, function, ulps in zip(
        warptune.compile(document).emulate(x), (np.sin, np.cos, np.tan), (2, 2, 4), strict=True
    ):
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(found, function(x.astype("f8")), ulps * 2.0**-23)


def test_the_host_keeps_the_languages_edge_cases():
    program = "big = n + step**step + (step << step) + step // 0\nodd = x * (1 / b) + log(b) * 0\nonce = h + bf16(b)"
    inputs = {"x": "f32[1]", "n": "i64[1]", "h": "bf16[1]"}
    kernel = warptune.compile(spec(program, inputs, "big odd once", scalars=STEP))
    arrays = np.ones(1, "f4"), np.zeros(1, "i8"), np.zeros(1, ml_dtypes.bfloat16)
    big, odd, once = kernel.emulate(*arrays, b=1 + 2**-8 + 2**-40, step=2**60 + 3)
    assert int(big[0]) % 2**64 == pow(2**60 + 3, 2**60 + 3, 2**64)
    assert once[0] == 1 + 2**-7  # through f32 it would be a tie, and round to 1
    big, odd, once = kernel.emulate(*arrays, b=0.0, step=-3)
    assert big[0] == 0 and math.isnan(odd[0])
    assert kernel.emulate(*arrays, b=1e-300)[1][0] == math.inf


def warm_calls(settings):
    kernel = warptune.compile(spec("y = x * (1 / b + step % 4)", {"x": "f32[64]"}, scalars=STEP))
    x, y = Interfaced(BASE, (64,)), Interfaced(BASE + MIB, (64,))
    for b, step in settings:
        kernel(x, out=y, b=b, step=step)
    return [struct.unpack("f", launch.arguments[-1])[0] for launch in standin.Recorder().launches()]


def test_a_warm_call_sees_every_change_of_a_scalar():
    settings = [(0.5, 1)] * 4 + [(0.0, 1), (-0.0, 1), (0.25, 2**60), (0.25, 2**60 + 1), (0.5, 1)]
    assert standin.run(warm_calls, settings) == [3] * 4 + [math.inf, -math.inf, 4, 5, 3]
