// Each primitive, for comparing a GPU with the emulator. Blocks have 64 threads.
#define I ((int)(blockIdx.x * 64 + threadIdx.x))
#define T ((int)threadIdx.x)

// Row `row` of y gets one function of a[i] and b[i]. Keep the order in step with tests/runtime/twins.py.
extern "C" __global__ void arithmetic(const f32* a, const f32* b, i32* y, i32 count) {
  u32 wa, wb;
  load_global<4, PLAIN>(&wa, a, I);
  load_global<4, PLAIN>(&wb, b, I);
  f32 p = __uint_as_float(wa), q = __uint_as_float(wb);
#if defined(WARPTUNE_EMULATOR) || __CUDA_ARCH__ >= 890
  u32 packed_fp8 = pack_fp8_native(p, q), packed_e5m2 = pack_e5m2_native(p, q);
#else
  u32 packed_fp8 = 0, packed_e5m2 = 0;
#endif
#if defined(WARPTUNE_EMULATOR) || (defined(__CUDA_ARCH_SPECIFIC__) && __CUDA_ARCH__ >= 1000)
  u32 packed_fp4 = pack_fp4_native(p, q);
#else
  u32 packed_fp4 = 0;
#endif
  u32 results[] = {pack_bf16(p, q), pack_f16(p, q), packed_fp8, packed_e5m2, packed_fp4, __float_as_uint(unpack_f16(I | wa << 16)),
                   __float_as_uint(max_nan(p, q)), __float_as_uint(min_nan(p, q)), __float_as_uint(exp2_approx(p)),
                   __float_as_uint(log2_approx(p)), __float_as_uint(sqrt_approx(p)), __float_as_uint(tanh_approx(p)),
                   __float_as_uint(divide_approx(p, q))};
  for (int row = 0; row < 13; row++) store_global<4, PLAIN>(y, row * count + I, results + row);
}

// Global to shared to global, reversed within the block. The rest of the row's 16 bytes show the zero-extension.
template <int Bytes, Hint Load, Hint Store>
WT_FN void move(const u8* x, u8* y, u8* s, int row) {
  u32 w[4] = {~0u, 0, 0, 0}, v[4] = {~0u, 0, 0, 0};
  load_global<Bytes, Load>(w, x, I * 16 + 16 - Bytes);
  store_shared<Bytes>(s, T * Bytes, w);
  sync_block();
  load_shared<Bytes>(v, s, (63 - T) * Bytes);
  sync_block();
  for (int at = 0; at < 16; at += Bytes) store_global<Bytes, Store>(y, (row * 128 + I) * 16 + at, v);
  store_global<16, PLAIN>(y, (row * 128 + 128 + I) * 16, T % 2 ? w : v);
}

#define MOVES(BYTES, ROW) \
  move<BYTES, PLAIN, PLAIN>(x, y, s, ROW); move<BYTES, READ_ONLY, STREAM>(x, y, s, ROW + 2); move<BYTES, STREAM, PLAIN>(x, y, s, ROW + 4);

// Two blocks; x is u8[128, 16] and y is u8[32, 128, 16].
extern "C" __global__ void movement(const u8* x, u8* y) {
  u8* s = shared_array<u8>(16, 1024);
  MOVES(1, 0) MOVES(2, 6) MOVES(4, 12) MOVES(8, 18) MOVES(16, 24)
  u32 w[4];
  copy_async(s, 16 * T, x, 16 * (I ^ 5));
  copy_wait();
  load_shared<16>(w, s, 16 * T);
  store_global<16, PLAIN>(y, (30 * 128 + I) * 16, w);
  u32 shuffled[] = {shuffle_xor_word(w[0], 1), shuffle_xor_word(w[1], 20), shuffle_word(w[2], 31 + unknown_zero()), shuffle_word(w[3], T * 7)};
  store_global<16, PLAIN>(y, (31 * 128 + I) * 16, shuffled);
}

// One block adds x[t] into bin t % 4: as i32 and as i64 in shared memory, and in a workspace. y is i64[3, 4].
extern "C" __global__ void additions(const i64* x, i64* y, i64* bins) {
  i32* narrow = shared_array<i32>(0, 4);
  i64* wide = shared_array<i64>(16, 4);
  u32 w[2] = {0, 0};
  if (T < 4) {
    store_shared<4>(narrow, T, w);
    store_shared<8>(wide, T, w);
    store_global<8, PLAIN>(bins, T, w);
  }
  sync_block();
  load_global<8, PLAIN>(w, x, T);
  i64 value = (i64)((u64)w[1] << 32 | w[0]);
  add_shared(narrow, T % 4, (i32)w[0]);
  add_shared(wide, T % 4, value);
  add_global(bins, T % 4, value);
  sync_block();
  if (T < 4) {
    w[1] = 0;
    load_shared<4>(w, narrow, T);
    store_global<8, PLAIN>(y, T, w);
    load_shared<8>(w, wide, T);
    store_global<8, PLAIN>(y, 4 + T, w);
    load_global<8, PLAIN>(w, bins, T);
    store_global<8, PLAIN>(y, 8 + T, w);
  }
}

#if defined(WARPTUNE_EMULATOR) || __CUDA_ARCH__ >= 900
// Each block passes 13 bytes of each of its threads to the next block of its cluster. x and y are u8[threads, 16].
extern "C" __global__ void ring(const u8* x, u8* y, i32 cluster) {
  u8* s = shared_array<u8>(0, 1024);
  u32 w[4], zero = 0;
  cluster_arrive();
  await_previous_launch();
  admit_next_launch();
  load_global<16, PLAIN>(w, x, 16 * I);
  if (T == 0) prefetch_run(x, 16 * I + 3, 1000);
  store_shared<1>(s, 16 * T + 13, &zero);
  cluster_wait();
  int next = (blockIdx.x + 1) % cluster;
  store_cluster<8>(s, 16 * T, next, w);
  store_cluster<4>(s, 16 * T + 8, next, w + 2);
  store_cluster<1>(s, 16 * T + 12, next, w + 3);
  store_cluster<2>(s, 16 * T + 14, next, &zero);
  sync_cluster();
  load_shared<16>(w, s, 16 * T);
  store_global<16, PLAIN>(y, 16 * I, w);
}
#endif
