// f64 functions for `math: fast`, within the same error bounds as CUDA's. An instruction cannot hold a coefficient, and
// CUDA's functions spend two on loading each. These take N values in place, and one load from constant memory serves all.
// The polynomials are least-squares fits at Chebyshev points, weighted by their effect on the result's relative error.

template <int Terms, int N>
WT_FN void polynomial(f64 (&sum)[N], const f64 (&highest_first)[Terms], const f64 (&x)[N]) {
#pragma unroll
  for (int term = 0; term < Terms; ++term)
#pragma unroll
    for (int i = 0; i < N; ++i) sum[i] = term ? fma(sum[i], x[i], highest_first[term]) : highest_first[0];
}

template <void Function(f64 (&)[1])>
WT_FN f64 alone(f64 x) { f64 values[] = {x}; Function(values); return values[0]; }

// For a normal result.
WT_FN f64 power_of_two(i32 k) { return __longlong_as_double((i64)((u64)((u32)k + 1023u) << 52)); }

WT_FN u32 high_word(f64 x) { return (u32)((u64)__double_as_longlong(x) >> 32); }

// Splits x into k ln(2) + r, with r at most ln(2) / 2 in size, and replaces it by exp(r) - 1. For a NaN, k is anything.
static __constant__ f64 LN_2[3] = {1.4426950408889634, 0.6931471805599453, 2.3190468138462996e-17};  // 1 / it, it, the rest
static __constant__ f64 EXPM1_TERMS[10] = {
  2.5057125847740297e-08, 2.7626267964654283e-07, 2.7557396625509884e-06, 2.4801504591103058e-05,
  0.00019841269731653635, 0.0013888888932266797, 0.00833333333338349, 0.041666666666573884, 0.166666666666666,
  0.5000000000000006};
template <int N>
WT_FN void reduced_expm1(f64 (&x)[N], i32 (&k)[N]) {
  const f64 shifter = 6755399441055744.0;  // adding it leaves the nearest integer in the low bits
  f64 p[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    f64 shifted = fma(x[i], LN_2[0], shifter), whole = shifted - shifter;
    k[i] = (i32)__double_as_longlong(shifted);
    x[i] = fma(-whole, LN_2[2], fma(-whole, LN_2[1], x[i]));
  }
  polynomial(p, EXPM1_TERMS, x);
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = fma(x[i] * x[i], p[i], x[i]);
}

// 2^k comes in two factors, so that only the last product overflows or becomes subnormal.
template <int N>
WT_FN void exp_f64(f64 (&x)[N]) {
  i32 k[N];
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = fabs(x[i]) > 768.0 ? copysign(768.0, x[i]) : x[i];
  reduced_expm1(x, k);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    f64 first = power_of_two(k[i] >> 1);
    x[i] = fma(x[i], first, first) * power_of_two(k[i] - (k[i] >> 1));
  }
}

// erf(a) is 1 - exp(-a - a p(a)), and rounds to 1 before a reaches 6.
static __constant__ f64 ERF_TERMS[24] = {
  -2.0856168055289604e-15, 9.840292782375659e-14, -2.141185533799394e-12, 2.8431066320275797e-11,
  -2.5621499780858305e-10, 1.6401111959879102e-09, -7.491184646342116e-09, 2.2994497494971432e-08,
  -3.356308815325948e-08, -8.247077665005814e-08, 6.944468796922005e-07, -2.2095231736210745e-06,
  3.3231220151920913e-06, 3.004476186681657e-06, -2.9463897654803197e-05, 6.436247289271371e-05, 2.5927098308489625e-05,
  -0.0005901388520966696, 0.0016962089480038656, -0.00020919502197685525, -0.019128446979742857, 0.10277260330076389,
  0.6366197723675997, 0.12837916709551253};
template <int N>
WT_FN void erf_f64(f64 (&x)[N]) {
  f64 a[N], p[N];
  i32 k[N];
#pragma unroll
  for (int i = 0; i < N; ++i) a[i] = fabs(fabs(x[i]) > 6.0 ? 6.0 : x[i]);
  polynomial(p, ERF_TERMS, a);
#pragma unroll
  for (int i = 0; i < N; ++i) p[i] = -fma(a[i], p[i], a[i]);
  reduced_expm1(p, k);
#pragma unroll
  for (int i = 0; i < N; ++i) x[i] = copysign(fma(-power_of_two(k[i]), p[i], 1.0 - power_of_two(k[i])), x[i]);
}

// x is 2^k (1 + f), with 1 + f within a factor of sqrt(2) of 1. With s = f / (2 + f), log(1 + f) is 2 s + s^3 p(s^2),
// which is arranged so that the error of s touches only a small term. ln(2) is split so that k times its head is exact.
static __constant__ f64 LOG_LN_2[2] = {0.6931471803691238, 1.9082149292705877e-10};
static __constant__ f64 LOG_TERMS[7] = {
  0.1479737667487662, 0.15313894565120492, 0.18183571096381682, 0.22222198425542097, 0.2857142874406626,
  0.3999999999940547, 0.6666666666666736};
template <int N>
WT_FN void log_f64(f64 (&x)[N]) {
  f64 f[N], s[N], square[N], p[N];
  i32 k[N];
  bool regular[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    bool tiny = (i32)high_word(x[i]) < 0x100000;
    f64 scaled = x[i] * (tiny ? 18014398509481984.0 : 1.0);
    u32 high = high_word(scaled);
    regular[i] = high - 0x100000u < 0x7fe00000u;  // once scaled, every positive number is normal
    k[i] = (i32)(high - 0x3fe6a09eu) >> 20;
    f[i] = __longlong_as_double((i64)((u64)(high - ((u32)k[i] << 20)) << 32 | (u32)__double_as_longlong(scaled))) - 1.0;
    k[i] -= tiny ? 54 : 0;
    f64 divisor = 2.0 + f[i], inverse = fma(divisor, -0.2391357421875, 0.98529052734375);  // within 1.5%
#pragma unroll
    for (int step = 0; step < 2; ++step) {  // each cubes the error
      f64 miss = fma(-divisor, inverse, 1.0);
      inverse = fma(fma(miss, miss, miss), inverse, inverse);
    }
    s[i] = f[i] * inverse;
    square[i] = s[i] * s[i];
  }
  polynomial(p, LOG_TERMS, square);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    f64 whole = (f64)k[i], half_square = 0.5 * f[i] * f[i], small = fma(square[i], p[i], half_square);
    f64 result = fma(whole, LOG_LN_2[0], f[i] - (half_square - fma(s[i], small, whole * LOG_LN_2[1])));
    u32 other = x[i] == 0.0 ? 0xfff00000u : x[i] > 0.0 ? 0x7ff00000u : 0x7ff80000u;  // -inf, inf, NaN
    x[i] = regular[i] ? result : __longlong_as_double((i64)((u64)other << 32));
  }
}

// Correctly rounded, by Markstein's theorem, if head + tail is 1 / d and d is within a factor of 2^100 of 1.
// An x that might underflow or overflow on the way takes CUDA's division.
__attribute__((noinline)) __device__ inline f64 divide_slowpath(f64 x, f64 d) { return x / d; }
WT_FN f64 divide_by_constant(f64 x, f64 d, f64 head, f64 tail) {
  f64 near = fma(x, head, x * tail), quotient = fma(fma(-d, near, x), head, near);
  return 2 * high_word(x) - (200u << 21) < 1600u << 21 ? quotient : divide_slowpath(x, d);
}
