import numpy as np
import pytest

from tests.runtime.kernels import constant, launch, op_like, program
from warptune_compiler.executable import Call
from warptune_runtime.counters import count

KERNEL = """
WT_FN void get(const i32* x, i64 index) { u32 w; load_global<4, PLAIN>(&w, x, index); }

extern "C" __global__ void k(const i32* x, i32* y, i32 stride, i32 sweeps, i32 bank_stride, i32 vector_stride) {
  i64 i = (i64)blockIdx.x * 64 + threadIdx.x;
  u32 w[4] = {};
  for (int sweep = 0; sweep < sweeps; sweep++) get(x, i * stride);
  i32* s = shared_array<i32>(0, 4096);
  if (bank_stride) store_shared<4>(s, threadIdx.x * bank_stride, w);
  if (vector_stride) store_shared<16>(s, 4 * threadIdx.x * vector_stride, w);
  store_global<16, PLAIN>(y, 4 * i, w);
}
"""
THREADS = 2**30


def counted(stride=1, sweeps=1, bank_stride=0, vector_stride=0):
    array = np.broadcast_to(np.int32(0), 4 * THREADS)
    op = op_like([array], [array])
    knobs = map(constant, (stride, sweeps, bank_stride, vector_stride))
    (counters,) = count(
        program(KERNEL, launch("k", 0, 1, *knobs, grid=THREADS // 64, shared=16384)), op, Call.tuned(op, ())
    )
    return counters


def test_bytes_are_counted_by_width_and_scaled_to_the_grid():
    counters = counted()
    x, y = counters.tensors
    assert (x.loads.by_width, y.stores.by_width) == ({4: 4 * THREADS}, {16: 16 * THREADS})
    assert x.loads.used == x.loads.sectors == x.loads.traffic == 4 * THREADS
    assert (x.stores.traffic, y.stores.traffic, counters.bank_conflicts) == (0, y.nbytes, 0)


def test_a_stride_wastes_sectors_and_a_second_sweep_doubles_traffic():
    strided, twice, broadcast = (
        counted(**knobs).tensors[0].loads for knobs in ({"stride": 4}, {"sweeps": 2}, {"stride": 0})
    )
    assert strided.used / strided.sectors == strided.requested / strided.requested_sectors == 0.25
    assert (twice.sectors, twice.traffic) == (4 * THREADS, 8 * THREADS)
    assert broadcast.requested == 4 * THREADS // 32


@pytest.mark.parametrize(
    ("knob", "stride", "ways"),
    [
        ("bank_stride", 1, 1),
        ("bank_stride", 2, 2),
        ("bank_stride", 32, 32),
        ("bank_stride", 33, 1),
        ("vector_stride", 1, 1),
        ("vector_stride", 4, 4),
    ],
)
def test_bank_conflicts(knob, stride, ways):
    assert counted(**{knob: stride}).bank_conflicts == ways
