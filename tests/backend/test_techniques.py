"""The five techniques on real workloads: what each gains, and what is lost when it is switched off."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import warptune
from tests.backend.helpers import H100, at_phase, example, op_of, schedule_with, space_of, spec
from warptune_compiler.backend import STAGES, select, show, tuned_program
from warptune_compiler.core.errors import CompilerBug
from warptune_compiler.executable import Call
from warptune_compiler.generate import compile_ir, generate
from warptune_compiler.loops import ir, passes
from warptune_compiler.scheduling.schedule import Schedule
from warptune_runtime.nvrtc import compile_program


def build(document, schedule, step, without=None):
    op = op_of(document)
    sizes = op.combinations[-1]
    variant = select(op, [(sizes, Schedule.from_json(schedule))], Call.tuned(op, sizes), H100)
    return step(op, variant, H100, [run for run in passes.PIPELINE if run is not without])


def thread_elements(lowered):
    allocs = [stmt for stmt in ir.walk(lowered.kernels[0].body) if isinstance(stmt, ir.Alloc)]
    return max(stmt.shape[0].constant for stmt in allocs if not stmt.buffer.shared)


def test_stripping_offsets_puts_a_softmax_row_in_registers():
    document = example("softmax", T=512, V=1024)
    schedule = schedule_with(document, "held_row", lanes=32, down=4, tiles=4, vector=8)
    assert thread_elements(build(document, schedule, compile_ir)) == 32
    with pytest.raises(CompilerBug, match="each thread would hold 524288 elements"):
        build(document, schedule, compile_ir, without=passes.strip_offsets)


def test_collapsing_axes_lets_every_chunk_of_a_stream_reuse_its_registers():
    document = example("cross_entropy", T=64)
    schedule = schedule_with(document, "streaming_row", lanes=256, tiles=4, vector=8)
    assert thread_elements(build(document, schedule, compile_ir)) == 32
    assert thread_elements(build(document, schedule, compile_ir, without=passes.collapse_axes)) == 32 * 16


def test_unrolling_keeps_a_held_row_out_of_local_memory():
    document = example("rmsnorm")
    schedule = schedule_with(document, "held_row", lanes=64, tiles=8, hold="input")

    def stack_bytes(without):
        return max(
            r.stack_bytes for r in compile_program(build(document, schedule, generate, without)).resources.values()
        )

    assert stack_bytes(None) == 0
    assert stack_bytes(passes.unroll) > 0


def test_the_unroll_budget_decides_whether_a_stream_stays_rolled():
    document = example("softmax", T=8, V=4096)
    knobs = {"lanes": 128, "tiles": 1, "vector": 8}
    sources = [
        warptune.compile(document, schedule_with(document, "streaming_row", **knobs, unroll=n)).source for n in (0, 512)
    ]
    assert ["#pragma unroll 1" in source for source in sources] == [True, False]


def test_peeling_gives_odd_rows_wide_accesses():
    document = example("softmax", T=8, V=50257)
    sources = [
        warptune.compile(document, schedule_with(document, "streaming_row", vector=8, peel=p)).source
        for p in (True, False)
    ]
    for access in ("fetch_global<8", "flush_global<8"):
        assert [access in source for source in sources] == [True, False]


def test_binding_all_outer_loops_fills_the_gpu():
    document = example("small_row_sum")
    op = op_of(document)

    def blocks(bind):
        schedule = Schedule.from_json(schedule_with(document, "short_rows", lanes=16, down=8, rows=1, bind=bind))
        return tuned_program(op, (), schedule, H100).launches[0].grid.value

    assert [blocks(bind) for bind in ("all", "outer", "none")] == [277, 41, 1]
    assert space_of(document).default.kernels[0].knobs["bind"] == "all"


def test_show_prints_every_stage():
    space = space_of(example("softmax", T=512, V=50257))
    texts = {stage: show(space.op, space.sizes, space.default, H100, stage) for stage in STAGES}
    assert "all_reduce" in texts["lower"]
    assert "all_reduce" not in texts["lower_reductions"]
    assert re.search(r"alloc in_x_held\[512, 50257\]", texts["strip_offsets"])
    assert re.search(r"alloc in_x_held\[\d+\]", texts["pack_buffers"])
    assert "shift" in texts["vectorize"]
    assert "__global__" in texts["cuda"]


@pytest.mark.parametrize(("strategy", "hold"), [("held_row", "input"), ("held_row", "shared"), ("streaming_row", None)])
def test_misaligned_rows_at_every_phase_and_length(strategy, hold):
    program = "t = f32(a) + b\ny = bf16(t - max(t, 1, keepdims=True))\ni = argmax(a, 1)"
    document = spec(program, {"a": "bf16[3, N]", "b": "f32[3, N]"}, "y i", sizes={"N": [257]})
    knobs = {"vector": 8, "lanes": 32, "down": 1, "tiles": 2} | ({"hold": hold} if hold else {})
    kernel = warptune.compile(document, schedule_with(document, strategy, **knobs))
    rng = np.random.default_rng(0)
    for phase in range(8):
        for length in range(1, 25):
            a = at_phase(rng.integers(0, 3, (3, length)).astype(bfloat16), phase)  # many ties
            b = at_phase(rng.integers(0, 9, (3, length)).astype(np.float32), (phase + length) % 4)
            y, i = kernel.emulate(a, b, out=(at_phase(np.zeros_like(a), phase if length % 2 else 0), None))
            t = a.astype(np.float32) + b
            np.testing.assert_array_equal(y.astype(np.float32), t - t.max(1, keepdims=True))
            np.testing.assert_array_equal(i, a.astype(np.float32).argmax(1))


def test_misaligned_elementwise_at_every_phase_and_length():
    document = spec("y = a + f16(b)", {"a": "f16[N]", "b": "i8[N]"}, sizes={"N": [4097]})
    kernel = warptune.compile(document, schedule_with(document, "pointwise", vector=8))
    for phase in range(8):
        for length in range(25):
            a, b = at_phase(np.arange(length, dtype=np.float16), phase), at_phase(np.arange(length, dtype=np.int8), 3)
            for out in (at_phase(np.zeros_like(a), phase), None):
                np.testing.assert_array_equal(kernel.emulate(a, b, out=out), 2 * np.arange(length))
