"""Checks of `uniform` that serve the emulator and a GPU."""

import numpy as np

import warptune
from tests.language import philox

SEED = {"seed": {"type": "i64", "default": 0}, "offset": {"type": "i64", "default": 0}}
COUNTERS = {
    "whole groups": "arange(T * H).reshape(T, H)",
    "a scalar offset": "offset + arange(T * H).reshape(T, H)",
    "an offset for each row": "step[:, None] * H + arange(H)",
    "columns": "arange(H * T).reshape(H, T).T - offset",
}


def drawing(counter, width, rows=(64,)):
    return {
        "inputs": {"step": "i64[T]"},
        "scalars": SEED,
        "sizes": {"T": list(rows), "H": width},
        "program": f"u = uniform(seed, {counter})\ntop = max(u, -1)",
        "outputs": ["u", "top"],
    }


def check_same_bits(name, width, run, schedules):
    document, step = drawing(COUNTERS[name], width), np.array([5, -1, 2**62 // width])
    for schedule in warptune.sample_schedules(document, schedules):
        kernel = warptune.compile(document, schedule)
        for offset in (0, -3, 2**34 - 6, 2**63 - 7):
            names = {"arange": np.arange, "T": 3, "H": width, "step": step, "offset": offset}
            expected = philox.uniform(-(2**40) - 9, eval(COUNTERS[name], names))
            u, top = run(kernel, [step], seed=-(2**40) - 9, offset=offset)
            np.testing.assert_array_equal(u, expected, err_msg=str(schedule))
            np.testing.assert_array_equal(top, expected.max(-1))
