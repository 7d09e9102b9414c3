// Right kernels, each of which turns wrong in one way for each value of `bug` above 0. Blocks have 64 threads.
WT_FN u32 get(const i32* x, i64 i) { u32 w; load_global<4, PLAIN>(&w, x, i); return w; }
WT_FN void put(i32* y, i64 i, u32 w) { store_global<4, PLAIN>(y, i, &w); }
WT_FN u32 peek(const i32* s, int i) { u32 w; load_shared<4>(&w, s, i); return w; }
WT_FN void poke(i32* s, int i, u32 w) { store_shared<4>(s, i, &w); }

#define KERNEL(NAME) extern "C" __global__ void NAME(const i32* x, i32* y, i32* workspace, i32 bug)
#define T ((int)threadIdx.x)
#define I ((int)(blockIdx.x * 64 + threadIdx.x))

KERNEL(copy) {
  u32 w[4];
  if (bug == 1) get(x, I + 1);
  if (bug == 2) get(x, I - 1);
  if (bug == 3) put(y, I + 128, 0);
  if (bug == 4) load_global<16, PLAIN>(w, x, 1);
  if (bug == 5 && I == 77) return;
  if (bug == 6) put(y, T, 0);
  if (bug == 7) put((i32*)x, I, 0);
  if (bug == 8) get(y, I);
  if (bug == 10) w[bug - 6] = 0;
  if (bug == 11) w[0] = x[I];
  if (bug == 12) get(x, I / (bug - 12));
  if (bug == 13) for (;;) get(x, 0);
  put(y, I, get(x, I));
}

// Reverses each block's elements, twice through the same cells and then once more.
KERNEL(reverse) {
  i32* s = shared_array<i32>(0, 64);
  i32* neighbour = shared_array<i32>(256, bug == 1 ? 65 : 64);
  u32 w[4] = {get(x, I)};
  for (int round = 0; round < 3; round++) {
    if (!(bug == 2 && T == 5)) poke(s, bug == 3 ? T / 2 : T, w[0]);
    if (bug == 4 && T >= 32) return;
    if (bug == 5 && T < 32) sync_block();
    else if (!(bug == 6 && round == 1)) sync_block();
    w[0] = peek(s, 63 - T);
    if (bug != 7) sync_block();
  }
  poke(neighbour, T, 0);
  sync_block();
  if (bug == 8) peek(s, 64);
  if (bug == 9) load_shared<8>(w, s, 1);
  put(y, I, w[0]);
}

KERNEL(warp_sums) {
  u32 sum = get(x, I);
  for (int mask = 16; mask; mask /= 2)
    if (!(bug == 1 && T == 40)) sum += shuffle_xor_word(sum, mask);
  if (bug == 2 && T % 32 < 16) shuffle_word(sum, 0);
  if (bug == 2) sync_block();
  put(y, I, sum + shuffle_word(T, 3));
}

// Two blocks swap their elements.
KERNEL(swap_blocks) {
#if defined(WARPTUNE_EMULATOR) || __CUDA_ARCH__ >= 900
  i32* s = shared_array<i32>(0, 64);
  u32 w = get(x, I);
  if (bug != 1 && bug != 7) cluster_arrive();
  if (bug != 1) cluster_wait();
  if (bug == 2) poke(s, T, 0);
  if (bug == 3 && blockIdx.x) return;
  if (bug == 4 && !blockIdx.x) return;
  store_cluster<4>(s, T, bug == 5 ? 2 : 1 - blockIdx.x % 2, &w);
  if (bug == 3 || bug == 4) return;
  if (bug == 6) cluster_arrive();
  if (bug == 6) cluster_wait();
  else if (!(bug == 8 && blockIdx.x)) sync_cluster();
  if (bug != 8) put(y, I, peek(s, T));
#endif
}

KERNEL(stage) {
  i32* s = shared_array<i32>(0, 64);
  if (T < 16) copy_async(s, 4 * T, x, blockIdx.x * 64 + 4 * T);
  if (bug == 1) peek(s, 0);
  if (bug == 2) sync_block();
  if (bug != 3) copy_wait();
  if (bug != 2) sync_block();
  put(y, I, peek(s, T));
}

// With the next kernel, reverses all 128 elements through the workspace.
KERNEL(scatter) {
  if (!(bug == 1 && I == 9)) put(workspace, 127 - I, get(x, I));
  if (bug == 2 && blockIdx.x) get(workspace, 127);
  if (bug == 3) put(workspace, 128, 0);
}

KERNEL(collect) {
#if defined(WARPTUNE_EMULATOR) || __CUDA_ARCH__ >= 900
  if (bug != 4) await_previous_launch();
  admit_next_launch();
#endif
  put(y, I, get(workspace, I));
}

// Each block counts its threads in shared memory, and twice in the workspace.
KERNEL(tally) {
  i32* s = shared_array<i32>(0, 1);
  i64* totals = (i64*)workspace + blockIdx.x;
  const u32 zeros[2] = {};
  if (T == 0 && bug != 1) poke(s, 0, 0);
  if (T == 0 && bug != 2) store_global<8, PLAIN>(totals, 0, zeros);
  if (bug != 3) sync_block();
  add_shared(s, 0, 1);
  add_global(totals, bug == 4 ? -(i64)blockIdx.x : 0, 2);
  if (bug != 5) sync_block();
  put(y, I, peek(s, 0) + get(workspace, 2 * blockIdx.x));
}

// Meant to run with y the same array as x. Reverses each block's elements.
KERNEL(reverse_in_place) {
  u32 w;
  if (bug == 1) load_global<4, READ_ONLY>(&w, x, I);
  if (bug == 2) get(x, 64 + T);
  w = get(x, I ^ 63);
  if (bug != 3) sync_block();
  put(y, I, w);
  if (bug == 4) load_global<4, READ_ONLY>(&w, x, I);
}

// A thread for each element of a three-dimensional view. `extra` is an offset that thread 0 also loads, unless it is 0.
extern "C" __global__ void strided(const i32* x, i32* y, i32 n0, i32 n1, i32 n2, i64 x0, i64 x1, i64 x2, i64 y0, i64 y1, i64 y2, i64 extra) {
  if (extra && !I) get(x, extra);
  if (I >= n0 * n1 * n2) return;
  int a = I / (n1 * n2), b = I / n2 % n1, c = I % n2;
  put(y, a * y0 + b * y1 + c * y2, get(x, a * x0 + b * x1 + c * x2));
}
