// Candidates for y = x + 1 on f32[1000], in one block of 1,024 threads.
extern "C" __global__ void right(const f32* x, f32* y) {
  if (threadIdx.x < 1000) y[threadIdx.x] = x[threadIdx.x] + 1;
}

extern "C" __global__ void writes_half(const f32* x, f32* y) {
  if (threadIdx.x < 500) y[threadIdx.x] = x[threadIdx.x] + 1;
}

extern "C" __global__ void writes_past_the_end(const f32* x, f32* y) { y[threadIdx.x] = x[threadIdx.x] + 1; }

extern "C" __global__ void writes_its_input(f32* x, f32* y) {
  if (threadIdx.x < 1000) y[threadIdx.x] = x[threadIdx.x] += 1;
}

extern "C" __global__ void faults(const f32* x, f32* y) { y[(1ll << 40) + threadIdx.x] = 1; }

// Ends by itself after four seconds, so that the card never needs a reset.
extern "C" __global__ void hangs(const f32* x, f32* y) {
  u64 start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  for (int naps = 0; naps < 20000; ++naps) {
    __nanosleep(1000000);
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    if (now - start > 4000000000ull) break;
  }
}
