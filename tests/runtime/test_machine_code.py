import pytest

from benchmarks import counters
from benchmarks.cases import Case
from benchmarks.machine_code import find_nvdisasm, local_accesses, opcodes, widest_load
from tests.needs import require
from tests.runtime.test_nvrtc import GREEDY
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.frontend import parse_spec
from warptune_compiler.targets import TARGETS
from warptune_runtime.nvrtc import compile_program, compile_source

H100 = TARGETS["h100-sxm"]


@pytest.fixture(autouse=True)
def nvdisasm():
    require(find_nvdisasm(), "needs nvdisasm")


@pytest.mark.parametrize("workload", ["small_row_sum", "rmsnorm", "bias_gelu"])
def test_default_kernels_load_128_bits_and_use_no_local_memory(workload):
    op = Case(workload).load("precise").op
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


def test_the_counters_benchmark_passes_a_good_schedule_and_faults_a_poor_one():
    document = {"inputs": {"x": "bf16[8192, 4096]"}, "program": "y = softmax(x, -1)", "outputs": ["y"]}
    op = parse_spec(document).op
    space = Space(op, (), H100)
    poor = next(k for k in space.options(space.default, 0) if k.strategy == "streaming_row" and k.knobs["vector"] < 8)

    def misses(schedule):
        return counters.misses("", counters.measure(tuned_program(op, (), schedule, H100), op, (), H100), H100)

    assert misses(space.default) == []
    assert {"wide", "traffic"} <= set(misses(space.default.with_kernel(0, poor)))
