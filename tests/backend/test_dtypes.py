"""A dtype that was added after the first ten goes through every way in which a kernel moves data."""

import numpy as np
import pytest

import warptune
from tests.backend.helpers import assert_right, schedule_with, spec
from warptune_compiler.core.dtypes import DType
from warptune_compiler.cuda.prelude import FIRST_DTYPES
from warptune_runtime.nvrtc import compile_source

LATER = [dtype for dtype in DType if dtype.value not in FIRST_DTYPES and not dtype.row.storage_only]
ROWS = "y = x - max(x, 1, keepdims=True)\nz = argmin(x, 1)"


@pytest.mark.parametrize("dtype", LATER)
@pytest.mark.parametrize(
    ("program", "shape", "strategy", "knobs"),
    [
        ("y = x[:, 1:] * 3\nz = f32(x[:, 1:])", "9, 131", "pointwise", {}),
        ("y = x.T + 1\nz = y", "70, 96", "transpose", {}),
        (ROWS, "5, 1001", "held_row", {"hold": "shared"}),
        (ROWS, "3, 4096", "cluster_row", {}),
        (ROWS, "2, 9001", "split", {}),
        ("y = min(x, 0)\nz = sum(x, 0)", "300, 72", "column_tile", {}),
    ],
)
def test_each_strategy_moves_it(dtype, program, shape, strategy, knobs):
    document = spec(program, {"x": f"{dtype}[{shape}]"}, "y z")
    schedule = schedule_with(document, strategy, **knobs)
    assert_right(document, schedule, data_sets=("normal", "NaN and infinity"))
    assert compile_source(warptune.compile(document, schedule, target="h100-sxm").source, 90).image


def test_i16_wraps_and_promotes():
    document = spec("y = x * 2\nz = x + b", {"x": "int16[3]", "b": "u8[3]"}, "y z")
    y, z = warptune.compile(document).emulate(np.array([-32768, 20000, -1], np.int16), np.full(3, 255, np.uint8))
    assert (y.dtype, y.tolist()) == (np.int16, [0, -25536, -2])
    assert (z.dtype, z.tolist()) == (np.int16, [-32513, 20255, 254])
