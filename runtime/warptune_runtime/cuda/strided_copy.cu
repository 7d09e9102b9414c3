// Copies `count` units of `width` bytes between two views. Strides are in bytes, and axis 0 is the fastest.
template <int Bytes>
WT_FN void copy_unit(u8* target, i64 to, const u8* source, i64 from) {
  u32 w[4];
  load_global<Bytes, STREAM>(w, source, from);
  store_global<Bytes, PLAIN>(target, to, w);
}

#define AXIS(A) i64 extent##A, i64 source_stride##A, i64 target_stride##A

// Most copies have one or two axes, and fit 32 bits, where division is far cheaper.
#define STEP(A) \
  if (rest) { \
    i64 above = rest < extent##A ? 0 : rest >> 32 ? rest / extent##A : (i64)((u32)rest / (u32)extent##A); \
    from += (rest - above * extent##A) * source_stride##A; \
    to += (rest - above * extent##A) * target_stride##A; \
    rest = above; \
  }

extern "C" __global__ void __launch_bounds__(256) strided_copy(
    const u8* source, u8* target, i64 count, i64 width,
    AXIS(0), AXIS(1), AXIS(2), AXIS(3), AXIS(4), AXIS(5), AXIS(6), AXIS(7)) {
  for (i64 unit = (i64)blockIdx.x * 256 + threadIdx.x; unit < count; unit += (i64)gridDim.x * 256) {
    i64 rest = unit, from = 0, to = 0;
    STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7)
    if (width == 16) copy_unit<16>(target, to, source, from);
    else if (width == 8) copy_unit<8>(target, to, source, from);
    else if (width == 4) copy_unit<4>(target, to, source, from);
    else if (width == 2) copy_unit<2>(target, to, source, from);
    else copy_unit<1>(target, to, source, from);
  }
}
