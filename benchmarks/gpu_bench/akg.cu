// AKG's two mappings of a row sum: 32 threads, one row at a time, rolled loops.
// The grid is either one block, or one block for each index of the outermost axis.
extern "C" __global__ void __launch_bounds__(32) akg_row_sum(const f32* x, f32* y, i64 rows_a_block, i64 width) {
#pragma unroll 1
  for (int step = 0; step < (int)rows_a_block; ++step) {
    const int row = blockIdx.x * (int)rows_a_block + step;
    f32 total = 0.0f;
#pragma unroll 1
    for (int column = threadIdx.x; column < (int)width; column += 32) {
      u32 word;
      load_global<4, READ_ONLY>(&word, x, row * (int)width + column);
      total += __uint_as_float(word);
    }
    for (int mask = 16; mask; mask >>= 1) total += __uint_as_float(shuffle_xor_word(__float_as_uint(total), mask));
    const u32 word = __float_as_uint(total);
    if (threadIdx.x == 0) store_global<4, PLAIN>(y, row, &word);
  }
}
