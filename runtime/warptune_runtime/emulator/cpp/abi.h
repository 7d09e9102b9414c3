// What the host process gives to an emulated program. No standard header is included, to keep builds short.
#pragma once

namespace wt {
#include "types.cuh"
}

struct wt_dim { unsigned x, y, z; };

extern "C" {
extern wt_dim threadIdx, blockIdx, blockDim, gridDim;

// Pointers are tickets, not addresses: only these functions reach memory. `size` is that of one element.
void wt_load_global(wt::u32* words, const void* base, wt::i64 index, int size, int bytes, int hint);
void wt_store_global(const wt::u32* words, const void* base, wt::i64 index, int size, int bytes);
void* wt_shared_array(int offset, int count, int size);
void wt_load_shared(wt::u32* words, const void* base, int index, int size, int bytes);
void wt_store_shared(const wt::u32* words, const void* base, int index, int size, int bytes);
void wt_store_cluster(const wt::u32* words, const void* base, int index, int size, int bytes, int rank);
void wt_enter(int line);
void wt_add_shared(const void* base, int index, int size, wt::i64 value);
void wt_add_global(const void* base, wt::i64 index, wt::i64 value);
void wt_prefetch(const void* base, wt::i64 index, int size, int count);
void wt_copy_async(const void* shared, int to, const void* global, wt::i64 from, int size);
}

// Twins of the primitives that need no template. `line` tells one barrier from another.
namespace wt {
void copy_wait();
void sync_block(int line = __builtin_LINE());
void sync_cluster(int line = __builtin_LINE());
void cluster_arrive(int line = __builtin_LINE());
void cluster_wait(int line = __builtin_LINE());
u32 shuffle_xor_word(u32 value, int mask);
u32 shuffle_word(u32 value, int lane);
void await_previous_launch();
void admit_next_launch();
inline u32 unknown_zero() { return 0; }
u32 pack_bf16(f32 low, f32 high);
u32 pack_f16(f32 low, f32 high);
f32 unpack_f16(u32 word);
u32 pack_fp8_native(f32 low, f32 high);
u32 pack_e5m2_native(f32 low, f32 high);
u32 pack_fp4_native(f32 low, f32 high);
f32 max_nan(f32 a, f32 b);
f32 min_nan(f32 a, f32 b);
f32 exp2_approx(f32 a);
f32 log2_approx(f32 a);
f32 sqrt_approx(f32 a);
f32 tanh_approx(f32 a);
f32 divide_approx(f32 a, f32 b);
}
