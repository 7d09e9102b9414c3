// What math.cuh and the scalar functions use of CUDA's built-ins, for the host.
template <class To, class From> static To same_bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
static inline f32 __uint_as_float(u32 x) { return same_bits<f32>(x); }
static inline u32 __float_as_uint(f32 x) { return same_bits<u32>(x); }
static inline f64 __longlong_as_double(i64 x) { return same_bits<f64>(x); }
static inline i64 __double_as_longlong(f64 x) { return same_bits<i64>(x); }
static inline f64 rsqrt(f64 x) { return 1.0 / sqrt(x); }
