// Twins of the conversions and approximations. The GPU tests compare each with the instruction that it stands for.
#pragma once
#include "common.h"

static u32 bits_of(f32 x) { u32 bits; memcpy(&bits, &x, 4); return bits; }
static f32 from_bits(u32 bits) { f32 x; memcpy(&x, &bits, 4); return x; }

constexpr u32 MAGNITUDE = 0x7fffffff, INFINITE = 0x7f800000, CANONICAL_NAN = 0x7fffffff;

// Rounds to nearest even in a float with these field widths. Larger magnitudes become `largest`.
template <int Exponent, int Mantissa>
static u32 narrow(f32 x, u32 largest) {
  constexpr int BIAS = (1 << (Exponent - 1)) - 1;
  u32 magnitude = bits_of(x) & MAGNITUDE, sign = bits_of(x) >> 31 << (Exponent + Mantissa);
  if (magnitude > INFINITE) return (1 << (Exponent + Mantissa)) - 1;
  int exponent = (int)(magnitude >> 23) - 127 + BIAS, dropped = 23 - Mantissa;
  if (Exponent == 8 || exponent > 0) {
    magnitude -= (127 - BIAS) << 23;
  } else {
    dropped += 1 - exponent;
    if (dropped > 25) return sign;
    magnitude = (magnitude & 0x7fffff) | 0x800000;
  }
  u32 rounded = (magnitude + (1u << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
  return sign | (rounded < largest ? rounded : largest);
}

u32 wt::pack_bf16(f32 low, f32 high) { return narrow<8, 7>(low, 0x7f80) | narrow<8, 7>(high, 0x7f80) << 16; }
u32 wt::pack_f16(f32 low, f32 high) { return narrow<5, 10>(low, 0x7c00) | narrow<5, 10>(high, 0x7c00) << 16; }
u32 wt::pack_fp8_native(f32 low, f32 high) { return narrow<4, 3>(low, 0x7e) | narrow<4, 3>(high, 0x7e) << 8; }
u32 wt::pack_e5m2_native(f32 low, f32 high) { return narrow<5, 2>(low, 0x7b) | narrow<5, 2>(high, 0x7b) << 8; }
u32 wt::pack_fp4_native(f32 low, f32 high) { return narrow<2, 1>(low, 7) | narrow<2, 1>(high, 7) << 4; }

f32 wt::unpack_f16(u32 word) {
  u32 magnitude = word & 0x7fff, sign = (word & 0x8000) << 16;
  if (magnitude >= 0x7c00) return from_bits(magnitude == 0x7c00 ? sign | INFINITE : CANONICAL_NAN);
  return from_bits(sign | (magnitude < 0x400 ? bits_of(magnitude * 0x1p-24f) : (magnitude << 13) + (112 << 23)));
}

f32 wt::max_nan(f32 a, f32 b) {
  if (a == b) return from_bits(bits_of(a) & bits_of(b));
  return a > b ? a : b > a ? b : from_bits(CANONICAL_NAN);
}

f32 wt::min_nan(f32 a, f32 b) {
  if (a == b) return from_bits(bits_of(a) | bits_of(b));
  return a < b ? a : b < a ? b : from_bits(CANONICAL_NAN);
}

f32 wt::exp2_approx(f32 a) { return a < -126 ? 0 : __builtin_exp2f(a); }
f32 wt::log2_approx(f32 a) { return __builtin_log2f(a); }
f32 wt::sqrt_approx(f32 a) { return __builtin_sqrtf(a); }
f32 wt::tanh_approx(f32 a) { return __builtin_tanhf(a); }
f32 wt::divide_approx(f32 a, f32 b) { return a / b; }
