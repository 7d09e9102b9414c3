// The timer's own kernels. Each counts in vectors of 16 bytes.

// Noise, because a memory bus that moves zeros draws less power and may run faster.
extern "C" __global__ void __launch_bounds__(256) fill_with_noise(u32* data, i64 count) {
  i64 vector = (i64)blockIdx.x * 256 + threadIdx.x;
  u32 w[4];
  u64 state = vector + 1;
  for (int i = 0; i < 4; i++) {
    state = (state ^ state >> 31) * 0x9e3779b97f4a7c15ull;
    w[i] = (u32)(state >> 32);
  }
  if (vector < count) store_global<16, PLAIN>(data, 4 * vector, w);
}

// Reading leaves L2 clean, so the timed work does not pay for writing the flush back. The rare store keeps the load.
extern "C" __global__ void __launch_bounds__(256) flush_cache(u32* data, i64 count) {
  i64 vector = (i64)blockIdx.x * 256 + threadIdx.x;
  if (vector >= count) return;
  u32 w[4];
  load_global<16, PLAIN>(w, data, 4 * vector);
  if (!(w[0] | w[1] | w[2] | w[3])) {
    w[0] = 1;
    store_global<16, PLAIN>(data, 4 * vector, w);
  }
}

template <int Vectors>
WT_FN void wide_copy(const u32* source, u32* target, i64 count) {
  i64 first = (i64)blockIdx.x * (256 * Vectors) + threadIdx.x;
  u32 w[Vectors][4];
#pragma unroll
  for (int i = 0; i < Vectors; i++)
    if (first + 256 * i < count) load_global<16, PLAIN>(w[i], source, 4 * (first + 256 * i));
#pragma unroll
  for (int i = 0; i < Vectors; i++)
    if (first + 256 * i < count) store_global<16, PLAIN>(target, 4 * (first + 256 * i), w[i]);
}

extern "C" __global__ void __launch_bounds__(256) copy_1(const u32* source, u32* target, i64 count) { wide_copy<1>(source, target, count); }
extern "C" __global__ void __launch_bounds__(256) copy_2(const u32* source, u32* target, i64 count) { wide_copy<2>(source, target, count); }
extern "C" __global__ void __launch_bounds__(256) copy_4(const u32* source, u32* target, i64 count) { wide_copy<4>(source, target, count); }
