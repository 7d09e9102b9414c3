"""Bitcasts and the small formats against NumPy and ml_dtypes, bit for bit. `run` is the emulator or a GPU."""

import itertools

import ml_dtypes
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


def _around_every_tie():
    """Each bf16 value, and the f32 values next to it: the ties of every small format, and what lies just past them."""
    bits = (patterns(2).astype(np.uint32) << 16)[:, None] + np.array([0, 1, 0xFFFF], np.uint32)
    return bits.view(np.float32).ravel()


@np.errstate(all="ignore")
def check_small_floats(run):
    x, codes = _around_every_tie(), patterns(1)
    program = """
        to_e5m2, to_e8m0, to_fp4 = e5m2(x), e8m0(x), pack_fp4(x)
        wide_e5m2, wide_e8m0 = f32(e5m2(x)), f32(e8m0(x))
        widened = bitcast(bitcast(f32(b), u32), f32)
        from_e5m2, from_e8m0, from_fp4, moved, again = f32(a), f32(b), unpack_fp4(c), a[::-1], e5m2(f32(a))
    """
    outputs = "to_e5m2 to_e8m0 to_fp4 wide_e5m2 wide_e8m0 from_e5m2 from_e8m0 from_fp4 moved again widened".split()  # noqa: SIM905
    inputs = {"x": "f32[2*N]", "a": "e5m2[256]", "b": "e8m0[256]", "c": "u8[256]"}
    kernel = warptune.compile({"inputs": inputs, "sizes": {"N": [1024]}, "program": program, "outputs": outputs})
    a, b = codes.view(NUMPY["e5m2"]), codes.view(NUMPY["e8m0"])
    got = dict(zip(outputs, run(kernel, [x, a, b, codes]), strict=True))
    e5m2, e8m0 = x.clip(-57344, 57344).astype(a.dtype), x.astype(b.dtype)
    nibbles = x.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    np.testing.assert_array_equal(got.pop("to_fp4"), nibbles[0::2] | nibbles[1::2] << 4)
    right = {"to_e5m2": e5m2, "wide_e5m2": e5m2, "to_e8m0": e8m0, "wide_e8m0": e8m0, "from_e5m2": a, "from_e8m0": b}
    right |= {"widened": b, "moved": a[::-1], "again": a.astype(np.float32).clip(-57344, 57344)}
    right["from_fp4"] = np.stack([codes & 15, codes >> 4], 1).ravel().view(ml_dtypes.float4_e2m1fn)
    for name, result in got.items():
        ours, theirs = (
            np.where(v != v, np.nan, v).view(np.uint32) for v in (result.astype("f4"), right[name].astype("f4"))
        )
        np.testing.assert_array_equal(ours, theirs, name)


@np.errstate(all="ignore")
def check_narrow_nextafter(dtype, run):
    x = patterns(2).view(NUMPY[dtype])[:, None]
    toward = np.array([np.inf, -np.inf, 0, 1, np.nan], x.dtype)
    inputs = {"x": f"{dtype}[{x.size}, 1]", "toward": f"{dtype}[5]"}
    (y,) = run(warptune.compile({"inputs": inputs, "program": "y = nextafter(x, toward)", "outputs": "y"}), [x, toward])
    np.testing.assert_array_equal(y.astype(np.float32), np.nextafter(x, toward).astype(np.float32))
