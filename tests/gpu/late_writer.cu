// The worst predecessor on a stream: it lets the next launch start at once, and writes only long after.
extern "C" __global__ void late_writer(const f32* source, f32* target, i32 count, i64 cycles) {
  admit_next_launch();
  for (i64 start = clock64(); clock64() - start < cycles;) {}
  for (int i = threadIdx.x; i < count; i += blockDim.x) target[i] = source[i];
}

// Launched to overlap, but never waits. It must see old data, or the tests could not catch a race.
extern "C" __global__ void hasty_reader(const f32* source, f32* target, i32 count) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) target[i] = source[i];
}
