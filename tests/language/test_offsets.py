import mmap

import numpy as np
import pytest

import warptune

MAP_NORESERVE = 0x4000


@pytest.mark.parametrize("strides", [(2**30 + 3, 1), (1, 2**26 + 1), (-(2**30), 1)], ids=str)
def test_offsets_past_two_to_the_31_do_not_wrap(strides):
    """The pages that no element touches take no memory."""
    buffer = mmap.mmap(-1, 2**33, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    x = np.ndarray((5, 70), np.int8, buffer, 2**32 * (strides[0] < 0), strides)
    x[...] = np.random.default_rng(0).integers(-9, 9, x.shape)
    rows, old = np.array([4, 3, -1, 0, 2], np.int32), x.copy()
    document = {
        "inputs": {"x": "i8[R, 70]", "rows": "i32[R]"},
        "sizes": {"R": [5]},
        "program": "y = x - max(x, 1, keepdims=True)\ncolumns = sum(x, 0)\npicked = x[rows]",
        "outputs": ["y", "columns", "picked"],
    }
    _, columns, picked = warptune.compile(document).emulate(x, rows, out=(x, None, None))
    np.testing.assert_array_equal(x, old - old.max(1, keepdims=True))
    np.testing.assert_array_equal(columns, old.sum(0))
    np.testing.assert_array_equal(picked, old[rows])
