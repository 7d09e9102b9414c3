// Lets a C++ compiler build generated CUDA: CUDA's keywords and built-ins, and a twin of each primitive.
#include "abi.h"

#define WARPTUNE_EMULATOR
#define __global__
#define __device__
#define __constant__ const
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(N) __attribute__((aligned(N)))

// A trace tells instructions apart by their return address, so each use of a helper needs its own copy.
#ifdef WT_TRACE
#define WT_FN inline __attribute__((always_inline))
#else
#define WT_FN inline
#endif

// What the helpers of math.cuh call. The functions of the compiler's table are declared before this file.
extern "C" {
float fabsf(float);
double fabs(double);
}

static inline double wt_rsqrt(double x) { return 1.0 / sqrt(x); }
#define rsqrt(x) wt_rsqrt(x)
#define rsqrtf(x) ((float)wt_rsqrt((float)(x)))
static inline unsigned __float_as_uint(float x) { union { float f; unsigned u; } v = {x}; return v.u; }
static inline float __uint_as_float(unsigned x) { union { unsigned u; float f; } v = {x}; return v.f; }
static inline int __float_as_int(float x) { return (int)__float_as_uint(x); }
static inline float __int_as_float(int x) { return __uint_as_float((unsigned)x); }
static inline long long __double_as_longlong(double x) { union { double f; long long i; } v = {x}; return v.i; }
static inline double __longlong_as_double(long long x) { union { long long i; double f; } v = {x}; return v.f; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((unsigned long long)a * b >> 32); }

namespace wt {

template <int Bytes, Hint H, class T>
WT_FN void load_global(u32* w, const T* base, i64 index) { wt_load_global(w, base, index, sizeof(T), Bytes, H); }

template <int Bytes, Hint H, class T>
WT_FN void store_global(T* base, i64 index, const u32* w) { wt_store_global(w, base, index, sizeof(T), Bytes); }

template <class T>
WT_FN T* shared_array(int offset, int count) { return (T*)wt_shared_array(offset, count, sizeof(T)); }

template <int Bytes, class T>
WT_FN void load_shared(u32* w, const T* base, int index) { wt_load_shared(w, base, index, sizeof(T), Bytes); }

template <int Bytes, class T>
WT_FN void store_shared(T* base, int index, const u32* w) { wt_store_shared(w, base, index, sizeof(T), Bytes); }

template <int Bytes, class T>
WT_FN void store_cluster(T* base, int index, int rank, const u32* w) {
  static_assert(Bytes == 1 || Bytes == 2 || Bytes == 4 || Bytes == 8, "store_cluster moves 1, 2, 4 or 8 bytes");
  wt_store_cluster(w, base, index, sizeof(T), Bytes, rank);
}

template <class T>
WT_FN void add_shared(T* base, int index, T value) { wt_add_shared(base, index, sizeof(T), value); }

WT_FN void add_global(i64* base, i64 index, i64 value) { wt_add_global(base, index, value); }

template <class T>
WT_FN void copy_async(T* shared, int to, const T* global, i64 from) { wt_copy_async(shared, to, global, from, sizeof(T)); }

template <class T>
WT_FN void prefetch_run(const T* base, i64 index, int count) { wt_prefetch(base, index, sizeof(T), count); }

}  // namespace wt

// Calls a kernel with arguments from 8-byte slots. A GPU would read a mistyped one as garbage, so it is refused.
template <int I, class T> struct wt_slot { static constexpr int index = I; typedef T type; };
template <class Packed, class Declared> constexpr bool wt_fits = false;
template <class T> constexpr bool wt_fits<T, T> = true;
template <class T> constexpr bool wt_fits<struct wt_pointer, T*> = true;

template <class... Slots, class... Declared>
static void wt_call(void (*kernel)(Declared...), const wt::u64* slots) {
  static_assert((wt_fits<typename Slots::type, Declared> && ...), "the launch's parameters are not the kernel's");
  kernel(*(const Declared*)(slots + Slots::index)...);
}

#define WT_ENTRY extern "C" __attribute__((visibility("default"))) void
