"""Small ops for the SDK's tests, and their answers in NumPy."""

from pathlib import Path

import ml_dtypes
import numpy as np

EXAMPLES = Path(__file__).parents[2] / "examples"
BF16 = np.dtype(ml_dtypes.bfloat16)

AXPY = {
    "name": "axpy",
    "inputs": {"x": "f32[T, 64]", "w": "f32[64]"},
    "scalars": {"a": 2.0},
    "sizes": {"T": [4, 512]},
    "program": "y = a * x + w",
    "outputs": ["y"],
}
CENTRE = {
    "name": "centre",
    "inputs": {"x": "f32[T, 64]"},
    "sizes": {"T": [8]},
    "program": "m = max(x, -1, keepdims=True)\ny = x - m",
    "outputs": ["y", "m"],
}
REVERSE = {"name": "reverse", "inputs": {"x": "f32[4096]"}, "program": "y = x[::-1] + 1", "outputs": ["y"]}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def rmsnorm(x, g, eps=1e-6):
    v = x.astype(np.float64)
    r = 1 / np.sqrt((v * v).mean(-1, keepdims=True) + eps)
    return v * r * g.astype(np.float64), r
