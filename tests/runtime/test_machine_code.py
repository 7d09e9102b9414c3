import pytest

from tests.gate.support import workload
from tests.runtime.test_nvrtc import GREEDY
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import TARGETS
from warptune_runtime.machine_code import local_accesses, opcodes, widest_load
from warptune_runtime.nvrtc import compile_program, compile_source

H100 = TARGETS["h100-sxm"]


@pytest.mark.parametrize("name", ["small_row_sum", "rmsnorm", "bias_gelu"])
def test_default_kernels_load_128_bits_and_use_no_local_memory(name):
    op = workload(name).op
    for sizes in op.combinations:
        program = tuned_program(op, sizes, Space(op, sizes, H100).default, H100)
        cubin = compile_program(program)
        code = opcodes(cubin.image)
        for launch in program.launches:
            assert widest_load(code[launch.name]) == 16
            assert local_accesses(code[launch.name]) == cubin.resources[launch.name].stack_bytes == 0


def test_narrow_loads_and_spills_show_in_the_listing():
    code = opcodes(compile_source(GREEDY, 90).image)
    assert widest_load(code["spills"]) == 4 and local_accesses(code["spills"]) > 0
