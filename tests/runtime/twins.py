"""The cases of twins.cu: each gives a program, its inputs and a blank output."""

import numpy as np

from tests.runtime.kernels import aligned, constant, launch, program, source
from warptune_compiler.executable import Parameter

EXACT = [
    "pack_bf16",
    "pack_f16",
    "pack_fp8_native",
    "pack_e5m2_native",
    "pack_fp4_native",
    "unpack_f16",
    "max_nan",
    "min_nan",
]
APPROXIMATE = ["exp2_approx", "log2_approx", "sqrt_approx", "tanh_approx", "divide_approx"]
COUNT = 2**17


def arithmetic(arch=90):
    rng = np.random.default_rng(0)
    edges = [0, 1, 448, 464, 465, 65504, 65520, 2**-10, 2**-25, 1e-45, 1e-38, 126.5, 3.4e38, np.inf, np.nan]
    edges = np.array([sign * edge for edge in edges for sign in (1.0, -1.0)], np.float32)
    # Random bits, ordinary values, and ordinary values cut to the ties of each narrow type.
    values = (rng.standard_normal((2, COUNT)) * 2.0 ** rng.integers(-28, 18, (2, COUNT))).astype(np.float32)
    bits = values.view(np.uint32)
    bits[:, 0::8] = rng.integers(0, 2**32, (2, COUNT // 8))
    for start, dropped in enumerate([12, 15, 19, 20, 21], 1):
        bits[:, start::8] &= 2**32 - 2**dropped
    values[:, : edges.size**2] = np.reshape(np.meshgrid(edges, edges), (2, -1))
    kernel = launch("arithmetic", 0, 1, 2, constant(COUNT), grid=COUNT // 64)
    return (
        program(source("twins.cu"), kernel, arch=arch),
        list(values),
        np.zeros((len(EXACT + APPROXIMATE), COUNT), np.int32),
    )


def movement(arch=90):
    x = aligned(np.random.default_rng(1).integers(0, 256, (128, 16)), np.uint8)
    kernel = launch("movement", 0, 1, grid=2, shared=1040)
    return program(source("twins.cu"), kernel, arch=arch), [x], aligned(np.zeros((32, 128, 16)), np.uint8)


def additions(arch=90):
    x = aligned(np.random.default_rng(3).integers(-(2**40), 2**40, 64), np.int64)
    kernel = launch("additions", 0, 1, Parameter("workspace", "pointer", 0), shared=48)
    return program(source("twins.cu"), kernel, workspace=32, arch=arch), [x], aligned(np.zeros((3, 4)), np.int64)


def ring(cluster, arch=90):
    x = aligned(np.random.default_rng(2).integers(0, 256, (32 * 64, 16)), np.uint8)
    kernel = launch("ring", 0, 1, constant(cluster), grid=32, cluster=cluster, shared=1024, overlaps=True)
    return program(source("twins.cu"), kernel, arch=arch), [x], aligned(x * 0, np.uint8)
