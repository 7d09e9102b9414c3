// The vocabulary of traced passes. No pass needs a barrier, so a host compiler can run one as a plain loop.
// The dtypes, and on the host C's math functions, are declared before this, from the compiler's tables.
typedef unsigned long long u64;

#ifdef __CUDACC__
#define FN __device__ __forceinline__
#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define EACH_THREAD(t, count) for (i64 t = blockIdx.x * 256ll + threadIdx.x; t < (count); t += gridDim.x * 256ll)
FN i64 bits(f64 x) { return __double_as_longlong(x); }
FN f64 from_bits(i64 x) { return __longlong_as_double(x); }
FN unsigned word(f32 x) { return __float_as_uint(x); }
FN void add(i64* p, i64 x) { atomicAdd((u64*)p, (u64)x); }
FN f32 from_word(unsigned x) { return __uint_as_float(x); }
#else
extern "C" f64 fabs(f64);
#define FN static inline
#define KERNEL extern "C" void
#define EACH_THREAD(t, count) for (i64 t = 0; t < (count); ++t)
template <class To, class From>
FN To same_bits(From x) { To y; __builtin_memcpy(&y, &x, sizeof y); return y; }
FN i64 bits(f64 x) { return same_bits<i64>(x); }
FN f64 from_bits(i64 x) { return same_bits<f64>(x); }
FN unsigned word(f32 x) { return same_bits<unsigned>(x); }
FN void add(i64* p, i64 x) { *p += x; }
FN f32 from_word(unsigned x) { return same_bits<f32>(x); }
#endif

FN i64 floor_divide(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? (i64)(0 - (u64)a) : a / b - (a % b != 0 && (a < 0) != (b < 0)); }
FN i64 floor_remainder(i64 a, i64 b) { return b == 0 ? 0 : (i64)((u64)a - (u64)floor_divide(a, b) * (u64)b); }
FN i64 least(i64 a, i64 b) { return a < b ? a : b; }
FN i64 greatest(i64 a, i64 b) { return a > b ? a : b; }
FN f64 least(f64 a, f64 b) { return fmin(a, b); }
FN f64 greatest(f64 a, f64 b) { return fmax(a, b); }

template <class T>
FN T load(const T* p) { return *p; }

template <class T, class V>
FN void store(T* p, V value) { *p = (T)value; }

// A narrow float's fields, moved into an f32, differ from its value by a power of two. That holds for subnormals too.
// Values to be stored are already rounded.
FN f32 load(const bf16* p) { return from_word((unsigned)p->bits << 16); }

FN void store(bf16* p, f64 x) { p->bits = x != x ? 0x7fff : word((f32)x) >> 16; }

FN f32 load(const f16* p) {
  const unsigned fields = p->bits & 0x7fffu;
  const f32 x = fields >= 0x7c00 ? from_word(fields << 13 | 0x7f800000) : from_word(fields << 13) * 0x1p112f;
  return p->bits & 0x8000 ? -x : x;
}

FN void store(f16* p, f64 x) {
  const unsigned fields = x != x ? 0x7fff : fabs(x) > 65504 ? 0x7c00 : word((f32)(fabs(x) * 0x1p-112)) >> 13;
  p->bits = fields | (bits(x) < 0 ? 0x8000 : 0);
}

FN f32 load(const fp8* p) {
  const unsigned fields = p->bits & 0x7fu;
  const f32 x = fields == 0x7f ? from_word(0x7fc00000) : from_word(fields << 20) * 0x1p120f;
  return p->bits & 0x80 ? -x : x;
}

FN void store(fp8* p, f64 x) {
  p->bits = (x != x ? 0x7f : word((f32)(fabs(x) * 0x1p-120)) >> 20) | (bits(x) < 0 ? 0x80 : 0);
}

// Puts a position into a list of `count`, which is in descending order of rank, and ascending order of position in a
// tie. Of its places, `filled` are in use.
FN void insert_ranked(i64* list, i64 count, i64& filled, const i64* ranks, i64 position) {
  i64 place = filled;
  for (; place > 0; --place) {
    const i64 other = list[place - 1];
    if (ranks[other] > ranks[position] || (ranks[other] == ranks[position] && other < position)) break;
    if (place < count) list[place] = other;
  }
  if (place < count) list[place] = position;
  filled += filled < count;
}

// An e5m2 is the high byte of an f16.
FN f32 load(const e5m2* p) { const f16 wide = {(unsigned short)(p->bits << 8)}; return load(&wide); }

FN void store(e5m2* p, f64 x) { f16 wide; store(&wide, x); p->bits = wide.bits >> 8; }

FN f32 load(const e8m0* p) { return from_word(p->bits << 23 | (p->bits % 255 ? 0 : 0x400000)); }

FN void store(e8m0* p, f64 x) { p->bits = x != x ? 0xff : word((f32)x) >> 23; }
