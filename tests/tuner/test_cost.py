from dataclasses import replace

import pytest

from tests.backend.helpers import example, space_of, spec
from warptune_compiler.core.targets import get_target
from warptune_compiler.scheduling.outline import Outline
from warptune_compiler.scheduling.traffic import Excess
from warptune_runtime.nvrtc import Resources
from warptune_tuner.cost import copy_estimate_us, estimate_us, kernel_uses, resident_blocks

H100 = get_target("h100-sxm")
BYTES = 2**28
GOOD = Outline("held_row", 16384, 256, 1, 128, 40, BYTES, 0, 0, BYTES, 16, 512, 64, 1, 1, 5, 200, 1.0)


def test_a_good_kernel_is_near_the_copy_limit_which_is_under_the_peak():
    copy = copy_estimate_us(2 * BYTES, H100)
    assert 2 * BYTES / 3.35e6 < copy <= estimate_us([GOOD], H100) < 1.15 * copy


@pytest.mark.parametrize(
    "fault",
    [
        {"reread_bytes": BYTES, "reuse_bytes": 2**20},
        {"run_bytes": 4, "excess": Excess(8, 8, 8, 8)},
        {"excess": Excess(store=8)},
        {"excess": Excess(load=16)},
        {"access_bytes": 1, "instructions": 400},
        {"utilisation": 0.1, "access_bytes": 4},
        {"index_instructions": 4000},
        {"shared_accesses": 2000},
        {"blocks": 16, "trips": 1024},
        {"shared_bytes": 200_000, "trips": 4},
        {"registers": 400},
        {"instructions": 4000},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_each_classic_fault_costs_a_fifth_or_more(fault):
    assert estimate_us([replace(GOOD, **fault)], H100) > 1.2 * estimate_us([GOOD], H100)


def test_a_reread_that_fits_the_cache_is_cheaper():
    near, far = (replace(GOOD, reread_bytes=BYTES, reuse_bytes=size) for size in (2**12, 2**20))
    assert estimate_us([near], H100) < estimate_us([far], H100)


def test_the_compilers_spills_override_the_guess():
    clean, spilling = (kernel_uses([GOOD], [Resources(40, size, 2 * size)], H100) for size in (0, 256))
    assert estimate_us([GOOD], H100, clean) == estimate_us([GOOD], H100) < estimate_us([GOOD], H100, spilling) / 1.2


def test_launches_add_up_and_an_empty_one_is_free():
    one = estimate_us([GOOD], H100)
    assert estimate_us([GOOD, GOOD, replace(GOOD, blocks=0)], H100) == pytest.approx(2 * one)


@pytest.mark.parametrize(
    ("threads", "registers", "shared", "blocks"),
    [(32, 16, 0, 32), (256, 32, 0, 8), (256, 33, 0, 6), (128, 255, 0, 2), (128, 32, 57_344, 4), (128, 32, 57_345, 3)],
)
def test_occupancy_follows_the_scarcest_resource(threads, registers, shared, blocks):
    assert resident_blocks(threads, registers, shared, H100) == blocks


@pytest.mark.parametrize(
    ("program", "shape", "naive"),
    [
        ("y = x.transpose(0, 3, 1, 2)", "u8[256, 224, 224, 3]", "pointwise"),
        ("y = softmax(x, -1)", "bf16[16777216, 2]", "short_rows"),
        ("y = softmax(x.transpose(0, 2, 1), -1)", "bf16[256, 768, 196]", "held_row"),
    ],
)
def test_it_sees_what_a_tiny_or_turned_axis_costs(program, shape, naive):
    space = space_of(spec(program, {"x": shape}))
    [other] = [kernel for kernel in space.starts(space.default, 0) if kernel.strategy == naive]
    good, bad = (
        estimate_us(space.outline(each), H100) for each in (space.default, space.default.with_kernel(0, other))
    )
    assert good < 2 * copy_estimate_us(space.least_bytes, H100) and bad > 1.3 * good


def test_every_strategy_has_an_estimate_at_a_listed_size_of_no_rows():
    space = space_of(example("layernorm_backward", T=[0]))
    schedules = space.sample(8, seed=0)
    assert any(kernel.strategy == "row_and_column" for schedule in schedules for kernel in schedule.kernels)
    assert all(0 < estimate_us(space.outline(schedule), H100) < 100 for schedule in schedules)
