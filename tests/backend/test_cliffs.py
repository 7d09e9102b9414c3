"""Shapes that lie badly in memory: their schedules are right for any call, and use the sectors that they ask for."""

import random

import pytest

from tests.backend.helpers import H100, assert_right, default_program, op_of, schedule_with, space_of, spec
from tests.language import random_cases
from tests.language.data import LAYOUTS
from tests.language.running import emulated
from warptune_compiler.executable import Call
from warptune_runtime.counters import count
from warptune_runtime.nvrtc import compile_program

NORM = "y = (v - mean(v, {0}, keepdims=True)) * rsqrt(var(v, {0}, keepdims=True) + 1e-5)"
BACKWARD = "v = f32(x) * z\ny = v - mean(v, -1, keepdims=True)\nw = sum(v, {})"

# The strategy, the program, its inputs and outputs, and small sizes. Those in a list are dynamic.
CASES = {
    "planes": (
        "packed",
        "y = (f32(x) - c).transpose(0, 2, 1)",
        {"x": "u8[N, P, 3]", "c": "f32[3]"},
        "y",
        {"N": [3], "P": [400]},
    ),
    "pixels": ("packed", "y = x.transpose(0, 2, 1)", {"x": "f16[N, 5, P]"}, "y", {"N": [3], "P": 333}),
    "shuffle": (
        "packed",
        "y = x.transpose(0, 3, 1, 4, 2)",
        {"x": "bf16[N, 3, 3, H, W]"},
        "y",
        {"N": [2], "H": 7, "W": [24]},
    ),
    "unshuffle": (
        "packed",
        "y = x.transpose(0, 2, 4, 1, 3)",
        {"x": "f32[N, H, 2, W, 2]"},
        "y",
        {"N": 2, "H": [9], "W": 20},
    ),
    "matrices": ("packed", "y = x.transpose(0, 2, 1) + x", {"x": "f64[N, 3, 3]"}, "y", {"N": [301]}),
    "grey": ("packed", "y = x[:, 0] + x[:, 1] * x[:, 2]", {"x": "i16[N, 3]"}, "y", {"N": [3000]}),
    "stack": ("packed", "y = stack([x, z, x > z], -1)", {"x": "bool[N]", "z": "bool[N]"}, "y", {"N": [2500]}),
    "odd_turn": ("packed", "y = x.T", {"x": "f16[M, N]"}, "y", {"M": [131], "N": [80]}),
    "points": ("shared_tile", "y = x * rsqrt(sum(x * x, -1, keepdims=True))", {"x": "f32[N, 3]"}, "y", {"N": [1500]}),
    "scores": (
        "shared_tile",
        "y = softmax(f32(x), -1)\nw = argmax(x, -1)",
        {"x": "bf16[N, K]"},
        "y w",
        {"N": [150], "K": [77]},
    ),
    "tokens": (
        "shared_tile",
        "w = concatenate([z, x.transpose(0, 2, 1)], 1)\nv = f32(w)\n" + NORM.format(2),
        {"x": "bf16[B, 96, 21]", "z": "bf16[B, 1, 96]"},
        "y w",
        {"B": [3]},
    ),
    "turned_dot": (
        "shared_tile",
        "y = sum(x * z.T, -1)",
        {"x": "f32[M, N]", "z": "f32[N, M]"},
        "y",
        {"M": [70], "N": [300]},
    ),
    "turned_out": ("shared_tile", "y = softmax(x, -1).T", {"x": "f32[M, N]"}, "y", {"M": [70], "N": [40]}),
    "centred": ("shared_tile", "y = x - mean(x, 1, keepdims=True)", {"x": "f32[B, N, 3]"}, "y", {"B": [3], "N": [900]}),
    "colours": ("shared_tile", "y = max(x, 0)", {"x": "u8[N, 3]"}, "y", {"N": [5000]}),
    "groups": (
        "interleaved",
        "v = f32(x)\n" + NORM.format((1, 3)),
        {"x": "f16[N, S, G, 10]"},
        "y",
        {"N": [2], "S": [70], "G": 8},
    ),
    "any_group": (
        "interleaved",
        "y = sum(x * x, (1, 3))",
        {"x": "f32[N, S, 8, C]"},
        "y",
        {"N": 2, "S": [70], "C": [6]},
    ),
    "small_maps": (
        "interleaved",
        "y = x * 2\nw = argmax(x.transpose(1, 0, 2).reshape(C, -1), 1)",
        {"x": "f32[N, C, 9]"},
        "y w",
        {"N": 50, "C": [13]},
    ),
    "wide": (
        "wide_row_and_column",
        BACKWARD.format(0),
        {"x": "bf16[T, H]", "z": "f32[H]"},
        "y w",
        {"T": [9], "H": [1201]},
    ),
}


def check_calls(name, seed, calls):
    """Its start on the tuned call, then random options on calls of other sizes, strides and alignments."""
    strategy, program, inputs, outputs, listed = CASES[name]
    document, rng = spec(program, inputs, outputs, sizes=listed), random.Random(seed)
    space = space_of(document)
    options = [
        plan.with_kernel(0, kernel)
        for plan in space.plans
        for kernel in space.options(plan, 0)
        if kernel.strategy == strategy
    ]
    for call in calls:
        schedule = rng.choice(options) if call else options[0]
        if call % 4 == 3:
            schedule = schedule.with_kernel(0, rng.choice(space.neighbours(schedule, 0)))
        sizes = {
            name: size if isinstance(size, int) else rng.choice([size[0], rng.randint(1, size[0])] if call else size)
            for name, size in listed.items()
        }
        layouts = [rng.choice(LAYOUTS) if call % 2 else "contiguous" for _ in inputs]
        outs = [rng.choice([None, "over", *LAYOUTS[:-1]]) if call % 3 == 2 else None for _ in document["outputs"]]
        case = random_cases.Case(document, sizes, seed, "normal", layouts, outs, 0, H100.name)
        try:
            random_cases.check(case, emulated, schedule.to_json())
        except Exception as error:
            error.add_note(f"{schedule}\n{case}")
            raise


@pytest.mark.parametrize("name", ["planes", "scores", "groups", "wide"])
def test_a_start_is_right(name):
    check_calls(name, 0, [0])


def test_a_tile_that_is_first_read_after_the_reduction_has_arrived_for_every_thread():
    document = spec("y = x * (s - max(s, 1, keepdims=True))[..., None]", {"x": "f32[2, 5, 8]", "s": "f32[2, 5]"})
    shape = {"depth": 8, "down": 128, "lanes": 1, "tiles": 5, "vector": 1, "hold": "input"}
    schedule = schedule_with(document, "shared_tile", **shape)
    assert_right(document, schedule)


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_options_are_right_at_other_sizes_and_layouts(name):
    check_calls(name, 1, range(4))


@pytest.mark.long
@pytest.mark.parametrize(
    ("strategy", "program", "shape", "least"),
    [
        ("packed", "y = x.transpose(0, 3, 1, 2)", "u8[64, 200, 200, 5]", 0.95),
        ("packed", "y = x.transpose(0, 1, 4, 2, 5, 3)", "f32[8, 16, 3, 3, 64, 64]", 0.95),
        ("shared_tile", "y = softmax(x, -1)", "f16[1000003, 7]", 0.95),
        ("shared_tile", "v = x.transpose(0, 2, 1)\n" + NORM.format(2), "f32[32, 96, 3136]", 0.95),
        ("interleaved", "v = x\n" + NORM.format((1, 3)), "f32[8, 4096, 32, 3]", 0.95),
    ],
)
def test_the_default_uses_the_sectors_that_it_asks_for(strategy, program, shape, least):
    document = spec(program, {"x": shape})
    assert space_of(document).default.kernels[0].strategy == strategy
    op = op_of(document)
    for launch in count(default_program(document), op, Call.tuned(op, ()), samples=3):
        for flow in (launch.tensors[0].loads, launch.tensors[1].stores):
            assert flow.requested >= least * flow.requested_sectors


@pytest.mark.parametrize(("width", "cluster"), [(4096, 1), (5121, 1), (32768, 2), (65536, 4)])
def test_a_wide_backward_pass_still_reads_once(width, cluster):
    document = spec(BACKWARD.format(0), {"x": f"bf16[4096, {width}]", "z": f"bf16[4096, {width}]"}, "y w")
    [kernel] = space_of(document).default.kernels
    assert kernel.strategy.endswith("row_and_column") and kernel.knobs.get("cluster", 1) == cluster


@pytest.mark.parametrize(
    "document",
    [
        spec("v = f32(x)\ny = mean(v * v, -1)", {"x": "f16[512, 50257]"}),
        spec(
            "n = x * r\nd = dy * g\ndg = sum(dy * n, 0)\ndb = sum(dy, 0)\n"
            "dx = (d - mean(d, -1, keepdims=True) - n * mean(d * n, -1, keepdims=True)) * r",
            {"x": "f32[142613, 64]", "dy": "f32[142613, 64]", "g": "f32[64]", "r": "f32[142613, 1]"},
            "dx dg db",
        ),
    ],
    ids=["at its own occupancy", "at a lower one"],
)
def test_the_cuda_compiler_does_not_spill_to_reach_an_occupancy(document):
    assert not any(used.spill_bytes for used in compile_program(default_program(document)).resources.values())
