from benchmarks import counters
from warptune_compiler.backend import Space, tuned_program
from warptune_compiler.core.targets import TARGETS
from warptune_compiler.frontend import parse_spec
from warptune_runtime.profile import profile_program

H100 = TARGETS["h100-sxm"]


def test_the_counters_benchmark_passes_a_good_schedule_and_faults_a_poor_one():
    document = {"inputs": {"x": "bf16[8192, 4096]"}, "program": "y = softmax(x, -1)", "outputs": ["y"]}
    op = parse_spec(document).op
    space = Space(op, (), H100)
    poor = next(k for k in space.options(space.default, 0) if k.strategy == "streaming_row" and k.knobs["vector"] < 8)

    def misses(schedule):
        return counters.misses("", profile_program(tuned_program(op, (), schedule, H100), op, (), H100), H100)

    assert misses(space.default) == []
    assert {"wide", "traffic"} <= set(misses(space.default.with_kernel(0, poor)))
