/* Index arithmetic for launchers. Division floors, and gives 0 for an empty divisor. */
static inline long long wt_div(long long a, long long b) { return b > 0 ? a / b - (a % b < 0) : 0; }
static inline long long wt_mod(long long a, long long b) { return a - b * wt_div(a, b); }
static inline long long wt_min(long long a, long long b) { return a < b ? a : b; }
static inline long long wt_max(long long a, long long b) { return a > b ? a : b; }
static inline long long wt_magnitude(long long a) { return wt_max(wt_max(a, -a), 1); }
static inline long long wt_step(long long a) { return a >= 0; }
static inline long long wt_shift(long long d) {
  long long shift = 0;
  while ((1LL << shift) < d) ++shift;
  return shift;
}
static inline long long wt_multiplier(long long d) {
  return d > 0 ? ((((1LL << wt_shift(d)) - d) << 32) / d + 1) & 0xffffffffLL : 0;
}
