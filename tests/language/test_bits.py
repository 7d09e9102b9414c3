import pytest

import warptune
from harness.needs import require
from tests.language.bit_checks import check_bitcasts, check_narrow_nextafter, check_small_floats
from tests.language.running import emulated
from warptune_compiler.core.targets import get_target
from warptune_runtime.machine_code import find_nvdisasm, opcodes
from warptune_runtime.nvrtc import compile_source


@pytest.mark.parametrize("width", [1, 2, *(pytest.param(width, marks=pytest.mark.long) for width in (4, 8))])
def test_a_bitcast_keeps_every_bit(width):
    check_bitcasts(width, emulated)


def test_the_small_floats_are_those_of_ml_dtypes():
    check_small_floats(emulated)


@pytest.mark.parametrize("dtype", ["bf16", pytest.param("f16", marks=pytest.mark.long)])
def test_nextafter_steps_in_the_narrow_type(dtype):
    check_narrow_nextafter(dtype, emulated)


@pytest.mark.long
@pytest.mark.parametrize(("target", "formats"), [("a100-80gb", set()), ("l4", {"E5M2"}), ("b200", {"E5M2", "E2M1"})])
def test_a_target_converts_in_hardware_where_it_can(target, formats):
    require(find_nvdisasm(), "needs nvdisasm")
    document = {"inputs": {"x": "f32[64]"}, "program": "a, b = e5m2(x), pack_fp4(x)", "outputs": ["a", "b"]}
    cubin = compile_source(warptune.compile(document, target=target).source, get_target(target).arch)
    used = {part for counts in opcodes(cubin.image).values() for opcode in counts for part in opcode.split(".")}
    assert used & {"E5M2", "E2M1"} == formats
