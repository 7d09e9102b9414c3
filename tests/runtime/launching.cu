// A plan of two kernels with every kind of parameter: y = reversed(x) * scale + shift + offset, over `count` elements.
extern "C" __global__ void first(const f32* x, u8* spare, f32* workspace, i32 count, f64 scale) {
  int i = blockIdx.x * 64 + threadIdx.x;
  f32* staged = shared_array<f32>(65536, 64);
  u32 w = 0;
  admit_next_launch();
  if (i < count) load_global<4, READ_ONLY>(&w, x, i);
  store_shared<4>(staged, threadIdx.x ^ 1, &w);
  sync_cluster();
  load_shared<4>(&w, staged, threadIdx.x ^ 1);
  w = __float_as_uint(__uint_as_float(w) * (f32)scale);
  if (i < count) store_global<4, PLAIN>(workspace, count - 1 - i, &w);
}

extern "C" __global__ void second(f32 shift, const f32* workspace, u32 offset, f32* y, i64 count) {
  i64 i = blockIdx.x * 64 + threadIdx.x;
  await_previous_launch();
  if (i >= count) return;
  u32 w;
  load_global<4, PLAIN>(&w, workspace, i);
  w = __float_as_uint(__uint_as_float(w) + shift + (f32)offset);
  store_global<4, PLAIN>(y, i, &w);
}
