"""Bitcasts and the small formats against NumPy and ml_dtypes, bit for bit. `run` is the emulator or a GPU."""

import itertools

import numpy as np

import warptune
from tests.language.intervals import NUMPY


def patterns(width):
    """Every one of up to 16 bits. Wider ones have every sign and exponent, with random low bits and with none."""
    unsigned = np.dtype(f"u{width}")
    if width <= 2:
        return np.arange(256**width, dtype=unsigned)
    high = np.arange(2**12, dtype=unsigned) << unsigned.type(8 * width - 12)
    return np.concatenate([high, high | np.random.default_rng(0).integers(0, 2 ** (8 * width - 12), 2**12, unsigned)])


def check_bitcasts(width, run):
    """Between every two types of a width, with the sign and payload of each NaN."""
    dtypes = [name for name, kind in NUMPY.items() if np.dtype(kind).itemsize == width and name != "bool"]
    pairs, bits = list(itertools.permutations(dtypes, 2)), patterns(width)
    document = {
        "inputs": {f"x_{dtype}": f"{dtype}[N]" for dtype in dtypes},
        "sizes": {"N": [bits.size]},
        "program": [f"{a}_{b} = bitcast(x_{a}, {b})" for a, b in pairs],
        "outputs": [f"{a}_{b}" for a, b in pairs],
    }
    kernel = warptune.compile(document)
    for given in (bits, bits[:1000][::-3], bits[:0]):
        for (a, b), result in zip(pairs, run(kernel, [given.view(NUMPY[dtype]) for dtype in dtypes]), strict=True):
            assert result.dtype == NUMPY[b]
            np.testing.assert_array_equal(result.view(bits.dtype), given, f"{a} to {b}")
