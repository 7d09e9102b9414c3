// The helpers that core/scalar.py and core/casts.py spell. Plain C++ over primitives.cuh, with no undefined behaviour for any argument.

// The nearest f32 toward zero, made odd if inexact: rounding that again to a narrower float is one correct rounding.
WT_FN f32 odd_f32(f64 x) {
  f32 nearest = (f32)x;
  if ((f64)nearest == x || x != x) return nearest;
  return __uint_as_float((__float_as_uint(nearest) - (fabs((f64)nearest) > fabs(x))) | 1u);
}

// The same for an integer, with no f64 instruction.
WT_FN f32 odd_whole(i64 x) {
  u64 size = x < 0 ? 0ull - (u64)x : (u64)x;
  f32 nearest = (f32)size;
  u32 word = (u64)nearest == size ? __float_as_uint(nearest) : (__float_as_uint(nearest) - ((u64)nearest > size)) | 1u;
  return __uint_as_float(x < 0 ? word | 0x80000000u : word);
}

WT_FN u32 encode_fp8(f32 x) {
  if (x != x) return 0x7fu;
  f32 size = fminf(fabsf(x), 448.0f);
  u32 word = __float_as_uint(size);
  u32 normal = ((word + 0x7ffffu + ((word >> 20) & 1u)) >> 20) - (120u << 3);
  // Adding 2^14 leaves the count of 2^-9 steps, rounded to even, in the low bits.
  u32 subnormal = __float_as_uint(size + 16384.0f) & 0xfu;
  return ((__float_as_uint(x) >> 24) & 0x80u) | (size < 0.015625f ? subnormal : normal);
}

// Two e4m3 values in the low 16 bits. Saturates at 448 and keeps NaN.
WT_FN u32 pack_fp8(f32 low, f32 high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  return pack_fp8_native(low, high);
#else
  return encode_fp8(low) | encode_fp8(high) << 8;
#endif
}

// The e4m3 value in the low byte of the word.
WT_FN f32 unpack_fp8(u32 word) {
  u32 size = word & 0x7fu;
  f32 scaled = __uint_as_float((word & 0x80u) << 24 | size << 20);
  return size == 0x7fu ? __uint_as_float(0x7fc00000u) : scaled * __uint_as_float(0x7b800000u);
}

// For bitcasts: the bits of a narrow float, from the f32 that holds it, and back. Unlike the hardware's conversions they
// keep a NaN's sign and payload, so a program that calls one also loads and stores that type through them.
WT_FN u32 nan_payload(f32 x, int width) {
  u32 payload = (__float_as_uint(x) & 0x7fffffu) >> (23 - width);
  return payload ? payload : 1u << (width - 1);
}

WT_FN u32 bf16_to_bits(f32 x) { return __float_as_uint(x) >> 16; }

WT_FN f32 bf16_from_bits(u32 bits) { return __uint_as_float(bits << 16); }

WT_FN u32 bf16_stored(f32 x) { return x == x ? pack_bf16(x, 0.0f) : (bf16_to_bits(x) & 0xff80u) | nan_payload(x, 7); }

WT_FN u32 f16_to_bits(f32 x) { return x == x ? pack_f16(x, 0.0f) : (__float_as_uint(x) >> 16 & 0xfc00u) | nan_payload(x, 10); }

WT_FN f32 f16_from_bits(u32 bits) {
  return (bits & 0x7fffu) <= 0x7c00u ? unpack_f16(bits) : __uint_as_float((bits & 0x8000u) << 16 | 0x7f800000u | (bits & 0x3ffu) << 13);
}

WT_FN u32 fp8_to_bits(f32 x) { return (__float_as_uint(x) >> 24 & 0x80u) | pack_fp8(x, 0.0f); }

WT_FN f32 fp8_from_bits(u32 bits) { return __uint_as_float((bits & 0x80u) << 24 | __float_as_uint(unpack_fp8(bits & 0x7fu))); }

// The exponent and mantissa fields of the nearest small float, for a size within its range.
template <int Mantissa, int Bias>
WT_FN u32 small_float_fields(f32 size) {
  // Adding a power of two leaves the count of the format's steps, rounded to even, in the low bits.
  u32 binade = __float_as_uint(fmaxf(size, __uint_as_float((128u - Bias) << 23))) & 0x7f800000u;
  u32 steps = __float_as_uint(size + __uint_as_float(binade + ((23u - Mantissa) << 23))) & 0xffu;
  return steps + (binade >> (23 - Mantissa)) - ((128u - Bias) << Mantissa);
}

// An e5m2 is the high byte of an f16. A cast saturates at 57,344 and keeps NaN.
WT_FN f32 round_to_e5m2(f32 x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  return unpack_f16(pack_e5m2_native(0.0f, x));
#else
  u32 fields = x == x ? small_float_fields<2, 15>(fminf(fabsf(x), 57344.0f)) : 0x7fu;
  return unpack_f16((__float_as_uint(x) >> 16 & 0x8000u) | fields << 8);
#endif
}

// Two values that e5m2 holds, in the low 16 bits.
WT_FN u32 e5m2_pair(f32 low, f32 high) { u32 word = pack_f16(low, high); return (word >> 8 & 0xffu) | (word >> 16 & 0xff00u); }

WT_FN u32 e5m2_to_bits(f32 x) { return f16_to_bits(x) >> 8; }

WT_FN f32 e5m2_from_bits(u32 bits) { return f16_from_bits((bits & 0xffu) << 8); }

// An e8m0 is the exponent field of an f32, but 0 stands for 2^-127 and 255 for NaN.
WT_FN u32 e8m0_to_bits(f32 x) { return __float_as_uint(x) >> 23 & 0xffu; }

WT_FN f32 e8m0_from_bits(u32 bits) {
  u32 field = bits & 0xffu;
  return __uint_as_float(field << 23 | (field == 0 || field == 0xffu ? 0x400000u : 0u));
}

// To the nearest power of two, ties upward. The hardware's conversion only rounds up or down, so it cannot serve.
WT_FN f32 round_to_e8m0(f32 x) {
  u32 word = __float_as_uint(x);
  return e8m0_from_bits(!(x > 0) ? 0xffu : word < 0x600000u ? 0u : (word + 0x400000u) >> 23);
}

// NaN becomes the zero of the other sign, as in ml_dtypes. The hardware would make it 6.
WT_FN f32 fp4_operand(f32 x) { return x == x ? x : __uint_as_float(~__float_as_uint(x) & 0x80000000u); }

WT_FN u32 encode_fp4(f32 x) { return (__float_as_uint(x) >> 28 & 8u) | small_float_fields<1, 1>(fminf(fabsf(x), 6.0f)); }

// Two e2m1 values in the low byte. Saturates at 6.
WT_FN u32 pack_fp4(f32 low, f32 high) {
#if defined(__CUDA_ARCH_SPECIFIC__) && __CUDA_ARCH__ >= 1000
  return pack_fp4_native(fp4_operand(low), fp4_operand(high));
#else
  return encode_fp4(fp4_operand(low)) | encode_fp4(fp4_operand(high)) << 4;
#endif
}

// Has the dividend's sign, and is 0 for a zero divisor.
template <class T>
WT_FN T integer_fmod(T a, T b) { return b == 0 || (i64)b == -1 ? (T)0 : (T)(a % b); }

// Truncates and saturates; NaN gives 0.
template <class T, class F>
WT_FN T saturate_to(F x) {
  constexpr bool is_signed = (T)-1 < (T)1;
  constexpr T most = (T)(~0ull >> (64 - 8 * sizeof(T) + is_signed)), least = is_signed ? (T)(-most - 1) : (T)0;
  return x >= (F)most ? most : x <= (F)least ? least : x == x ? (T)x : (T)0;
}

// NaN wins, and +0 is greater than -0, as in the f32 instruction.
WT_FN f64 maximum_f64(f64 a, f64 b) { return a > b || a != a || (a == b && __double_as_longlong(b) < 0) ? a : b; }

WT_FN f64 minimum_f64(f64 a, f64 b) { return a < b || a != a || (a == b && __double_as_longlong(a) < 0) ? a : b; }

template <class T>
WT_FN T sign_of(T x) { return x > (T)0 ? (T)1 : x == (T)0 ? (T)0 : x == x ? (T)-1 : x; }

template <class T>
WT_FN T integer_abs(T x) { return x > (T)0 ? x : (T)(0ull - (u64)x); }

// A negative exponent gives the truncated reciprocal: 0, unless the base is 1 or -1.
template <class T>
WT_FN T integer_power(T base, T exponent) {
  if ((i64)exponent < 0) return (i64)base == 1 || (i64)base == -1 ? (exponent & 1 ? base : (T)1) : (T)0;
  u64 result = 1, factor = (u64)base;
  for (u64 rest = (u64)exponent; rest; rest >>= 1, factor *= factor)
    if (rest & 1) result *= factor;
  return (T)result;
}

// A count that is negative, or at least the width, shifts every bit out.
template <class T>
WT_FN T shift_left(T x, T count) { return (u64)count < 8 * sizeof(T) ? (T)((u64)x << count) : (T)0; }

template <class T>
WT_FN T shift_right(T x, T count) { return (u64)count < 8 * sizeof(T) ? (T)(x >> count) : (T)((i64)x < 0 ? -1 : 0); }

WT_FN f32 truncated_remainder(f32 a, f32 b) { return fmodf(a, b); }
WT_FN f64 truncated_remainder(f64 a, f64 b) { return fmod(a, b); }

WT_FN f32 whole_below(f32 x) { return floorf(x); }
WT_FN f64 whole_below(f64 x) { return floor(x); }

// Has the divisor's sign. Integers give 0 for a zero divisor, floats NaN.
template <class T>
WT_FN T floored_remainder(T a, T b) {
  if constexpr ((T)0.5 == (T)0) {
    if (b == 0 || (i64)b == -1) return 0;
    T rest = (T)(a % b);
    return rest != 0 && ((i64)rest < 0) != ((i64)b < 0) ? (T)(rest + b) : rest;
  } else {
    T rest = truncated_remainder(a, b);
    return rest == 0 ? (b < 0 ? (T)-0.0 : (T)0.0) : (rest < 0) != (b < 0) ? rest + b : rest;
  }
}

template <class T>
WT_FN T floored_quotient(T a, T b) {
  if constexpr ((T)0.5 == (T)0) {
    if (b == 0) return 0;
    if ((i64)b == -1) return (T)(0ull - (u64)a);
    return (T)(a / b - (a % b != 0 && ((i64)a < 0) != ((i64)b < 0)));
  } else {
    if (b == 0) return a / b;
    // floor(a / b) would be one too high where the division rounds up to an integer.
    T rest = truncated_remainder(a, b);
    T near = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? (T)1 : (T)0);
    if (near == 0) return (T)0 * (a / b);
    T below = whole_below(near);
    return near - below > (T)0.5 ? below + 1 : below;
  }
}

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): the four words of a counter become four random ones.
struct PhiloxWords { u32 a, b, c, d; };
WT_FN PhiloxWords philox_rounds(PhiloxWords x, u32 key0, u32 key1) {
#pragma unroll
  for (int turn = 0; turn < 10; turn++, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
    const u64 p = (u64)0xD2511F53u * x.a, q = (u64)0xCD9E8D57u * x.c;
    x = {(u32)(q >> 32) ^ x.b ^ key0, (u32)q, (u32)(p >> 32) ^ x.d ^ key1, (u32)p};
  }
  return x;
}

// The bits are part of the language, and never change.
WT_FN i64 philox_word(i64 seed, i64 counter) {
  const u64 group = (u64)counter >> 2;
  const PhiloxWords x = philox_rounds({(u32)group, (u32)(group >> 32), 0, 0}, (u32)seed, (u32)((u64)seed >> 32));
  const u32 even = counter & 2 ? x.c : x.a, odd = counter & 2 ? x.d : x.b;
  return counter & 1 ? odd : even;
}

// CUDA's f32 sin, cos and tan use f64 for an argument of this size or more. Behind this test, the compiler drops that code.
WT_FN bool is_huge_angle(f32 x) { return fabsf(x) >= 105615.0f; }

// A huge x less the nearest multiple of pi / 2, by Payne and Hanek's method. The low two bits of `quarters` count those.
static __constant__ u32 TWO_OVER_PI[8] = {0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
WT_FN f32 reduced_angle(f32 x, u32& quarters) {
  u32 word = __float_as_uint(x), first = (word >> 23 & 0xffu) - 120u;
  u64 digits = (word & 0x7fffffu) | 0x800000u, window[3];
#pragma unroll
  for (u32 i = 0; i < 3; ++i)
    window[i] = (u32)(((u64)TWO_OVER_PI[first / 32 + i] << 32 | TWO_OVER_PI[first / 32 + i + 1]) << first % 32 >> 32);
  u64 turns = (digits * window[0] << 32) + digits * window[1] + (digits * window[2] >> 32);  // 62 bits after the point
  if (x < 0) turns = 0ull - turns;
  quarters = (u32)((turns + (1ull << 61)) >> 62);
  i64 rest = (i64)(turns << 2) >> 2;
  f32 head = (f32)rest, tail = (f32)(rest - (i64)head);
  return fmaf(head, 1.57079637f, fmaf(head, -4.37113883e-8f, tail * 1.57079637f)) * 2.16840434e-19f + (x - x);  // NaN for inf
}

__attribute__((noinline)) __device__ inline f32 sin_slowpath(f32 x, u32 more_quarters) {
  u32 quarters;
  f32 r = reduced_angle(x, quarters);
  quarters += more_quarters;
  f32 value = is_huge_angle(r) ? r : quarters & 1 ? cosf(r) : sinf(r);
  return quarters & 2 ? -value : value;
}

WT_FN f32 sin_f32(f32 x) { return is_huge_angle(x) ? sin_slowpath(x, 0) : sinf(x); }

WT_FN f32 cos_f32(f32 x) { return is_huge_angle(x) ? sin_slowpath(x, 1) : cosf(x); }

WT_FN f32 tan_f32(f32 x) { return is_huge_angle(x) ? sin_slowpath(x, 0) / sin_slowpath(x, 1) : tanf(x); }
