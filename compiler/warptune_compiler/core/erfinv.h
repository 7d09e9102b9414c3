// CUDA has erfinv and C does not. Winitzki's estimate is within 0.2%, and Halley's method then triples the digits.
static inline double erfinv(double y) {
  const double size = copysign(y, 1.0);
  if (size == 0 || !(size < 1)) return size == 1 ? y * __builtin_inf() : size == 0 ? y : __builtin_nan("");
  const double lost = log1p(-size) + log1p(size), middle = 4.33 + lost / 2;
  double x = size < 0.01 ? 0 : sqrt(sqrt(middle * middle - lost / 0.147) - middle);
  for (int step = 0; step < 4; ++step) {
    const double excess = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
    x -= excess / (1.1283791670955126 * exp(-x * x) + x * excess);
  }
  return copysign(x, y);
}

static inline float erfinvf(float y) { return (float)erfinv(y); }
