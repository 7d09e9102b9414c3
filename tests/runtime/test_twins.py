import re

import ml_dtypes
import numpy as np
import pytest

from tests.runtime import twins
from tests.runtime.kernels import run, source
from warptune_runtime.copies import copy_program
from warptune_runtime.emulator.build import TYPES
from warptune_runtime.nvrtc import compile_program
from warptune_runtime.timing import timing_program


def test_every_primitive_is_compared_with_its_twin():
    primitives = re.findall(r"^WT_FN \S+ (\w+)\(", TYPES.with_name("primitives.cuh").read_text(), re.MULTILINE)
    assert len(primitives) > 20
    assert [name for name in primitives if not re.search(rf"\b{name}[<(]", source("twins.cu"))] == []


@pytest.mark.parametrize("arch", [80, 90])
def test_the_handwritten_kernels_compile_for_a_gpu(arch):
    for program in (twins.movement(arch)[0], copy_program(arch), timing_program("copy_4", arch, 2)):
        assert compile_program(program).resources[program.launches[0].name].spill_bytes == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_conversions_and_extremes_agree_with_numpy():
    program, (a, b), y = twins.arithmetic()
    rows = dict(zip(twins.EXACT + twins.APPROXIMATE, run(program, [a, b], [y]), strict=True))

    def same(got, expected):
        got, expected = got.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_array_equal(got, expected)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))

    pairs = np.stack([a, b], 1)
    same(rows["pack_bf16"].view(ml_dtypes.bfloat16).reshape(-1, 2), pairs.astype(ml_dtypes.bfloat16))
    same(rows["pack_f16"].view(np.float16).reshape(-1, 2), pairs.astype(np.float16))
    fp8 = ml_dtypes.float8_e4m3fn
    same(rows["pack_fp8_native"].view(fp8).reshape(-1, 4)[:, :2], pairs.clip(-448, 448).astype(fp8))
    e5m2, e2m1 = ml_dtypes.float8_e5m2, ml_dtypes.float4_e2m1fn
    same(rows["pack_e5m2_native"].view(e5m2).reshape(-1, 4)[:, :2], pairs.clip(-57344, 57344).astype(e5m2))
    nibbles = np.stack([rows["pack_fp4_native"] & 15, rows["pack_fp4_native"] >> 4], 1).astype(np.uint8)
    same(nibbles.view(e2m1), np.where(np.isnan(pairs), 6, pairs).astype(e2m1))
    same(rows["unpack_f16"].view(np.float32)[: 2**16], np.arange(2**16, dtype=np.uint16).view(np.float16))
    zeros = (a == 0) & (b == 0)
    same(rows["max_nan"].view(np.float32), np.where(zeros, a + b, np.maximum(a, b)))
    same(rows["min_nan"].view(np.float32), np.where(zeros, -(-a - b), np.minimum(a, b)))


def test_each_access_width_moves_its_own_bytes():
    program, (x,), y = twins.movement()
    run(program, [x], [y])
    mirrored = x.reshape(2, 64, 16)[:, ::-1].reshape(128, 16)
    for row, width in zip(range(0, 30, 2), np.repeat([1, 2, 4, 8, 16], 3), strict=True):
        np.testing.assert_array_equal(y[row], np.tile(mirrored[:, -width:], 16 // width))
        assert not y[row + 1, :, width:].any()
    np.testing.assert_array_equal(y[30], x[np.arange(128) ^ 5])


@pytest.mark.parametrize("cluster", [2, 16])
def test_a_cluster_passes_data_round(cluster):
    program, (x,), y = twins.ring(cluster)
    expected = np.roll(x.reshape(-1, cluster, 64, 16), 1, axis=1).reshape(-1, 16) * (np.arange(16) < 13)
    np.testing.assert_array_equal(run(program, [x], [y]), expected)


def test_atomic_additions_lose_no_term():
    program, (x,), y = twins.additions()
    totals = x.reshape(-1, 4).sum(0)
    np.testing.assert_array_equal(run(program, [x], [y]), [totals % 2**32, totals, totals])
