// All that only a GPU can run. The emulator defines WARPTUNE_EMULATOR and supplies a twin of each function.
// Blank lines separate the definitions here and in the other headers: a program gets only those that it uses.

// Data moves as 32-bit words. Bytes is 1, 2, 4, 8 or 16, and the address is a multiple of it. Short loads zero-extend.
template <int Bytes, Hint H, class T>
WT_FN void load_global(u32* w, const T* base, i64 index) {
  const T* p = base + index;
#define WT_LOAD(ASM, OP, CLOBBER) \
  if constexpr (Bytes == 16) ASM(OP ".v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(p) CLOBBER); \
  else if constexpr (Bytes == 8) ASM(OP ".v2.u32 {%0,%1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(p) CLOBBER); \
  else if constexpr (Bytes == 4) ASM(OP ".u32 %0, [%1];" : "=r"(w[0]) : "l"(p) CLOBBER); \
  else if constexpr (Bytes == 2) ASM(OP ".u16 %0, [%1];" : "=r"(w[0]) : "l"(p) CLOBBER); \
  else ASM(OP ".u8 %0, [%1];" : "=r"(w[0]) : "l"(p) CLOBBER);
  // Volatile even when read-only: a pure asm may be hoisted out of its bounds check.
  if constexpr (H == READ_ONLY) { WT_LOAD(asm volatile, "ld.global.nc", ) }
  else if constexpr (H == STREAM) { WT_LOAD(asm volatile, "ld.global.cs", : "memory") }
  else { WT_LOAD(asm volatile, "ld.global", : "memory") }
#undef WT_LOAD
}

template <int Bytes, Hint H, class T>
WT_FN void store_global(T* base, i64 index, const u32* w) {
  T* p = base + index;
#define WT_STORE(OP) \
  if constexpr (Bytes == 16) asm volatile(OP ".v4.u32 [%0], {%1,%2,%3,%4};" :: "l"(p), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory"); \
  else if constexpr (Bytes == 8) asm volatile(OP ".v2.u32 [%0], {%1,%2};" :: "l"(p), "r"(w[0]), "r"(w[1]) : "memory"); \
  else if constexpr (Bytes == 4) asm volatile(OP ".u32 [%0], %1;" :: "l"(p), "r"(w[0]) : "memory"); \
  else if constexpr (Bytes == 2) asm volatile(OP ".u16 [%0], %1;" :: "l"(p), "r"(w[0]) : "memory"); \
  else asm volatile(OP ".u8 [%0], %1;" :: "l"(p), "r"(w[0]) : "memory");
  if constexpr (H == STREAM) { WT_STORE("st.global.cs") }
  else { WT_STORE("st.global") }
#undef WT_STORE
}

// An array of `count` elements, `offset` bytes (a multiple of 16) into the block's dynamic shared memory.
template <class T>
WT_FN T* shared_array(int offset, int count) {
  extern __shared__ __align__(16) unsigned char wt_shared_memory[];
  return reinterpret_cast<T*>(wt_shared_memory + offset);
}

template <int Bytes, class T>
WT_FN void load_shared(u32* w, const T* base, int index) {
  const T* p = base + index;
  if constexpr (Bytes == 16) { uint4 v = *(const uint4*)p; w[0] = v.x; w[1] = v.y; w[2] = v.z; w[3] = v.w; }
  else if constexpr (Bytes == 8) { uint2 v = *(const uint2*)p; w[0] = v.x; w[1] = v.y; }
  else if constexpr (Bytes == 4) w[0] = *(const u32*)p;
  else if constexpr (Bytes == 2) w[0] = *(const unsigned short*)p;
  else w[0] = *(const u8*)p;
}

template <int Bytes, class T>
WT_FN void store_shared(T* base, int index, const u32* w) {
  T* p = base + index;
  if constexpr (Bytes == 16) *(uint4*)p = make_uint4(w[0], w[1], w[2], w[3]);
  else if constexpr (Bytes == 8) *(uint2*)p = make_uint2(w[0], w[1]);
  else if constexpr (Bytes == 4) *(u32*)p = w[0];
  else if constexpr (Bytes == 2) *(unsigned short*)p = (unsigned short)w[0];
  else *(u8*)p = (u8)w[0];
}

// Atomic additions of an i32 or an i64. They order no memory, and integers give the same sum in any order.
template <class T>
WT_FN void add_shared(T* base, int index, T value) {
  if constexpr (sizeof(T) == 8) atomicAdd((u64*)(base + index), (u64)value);
  else atomicAdd(base + index, value);
}

WT_FN void add_global(i64* base, i64 index, i64 value) { atomicAdd((u64*)(base + index), (u64)value); }

// Writes the same array in block `rank` of the cluster. That block must be known to have started (a cluster barrier
// has completed) and must not exit before the next cluster barrier.
template <int Bytes, class T>
WT_FN void store_cluster(T* base, int index, int rank, const u32* w) {
  u32 p;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(p) : "r"((u32)__cvta_generic_to_shared(base + index)), "r"(rank));
  if constexpr (Bytes == 8) asm volatile("st.shared::cluster.v2.u32 [%0], {%1,%2};" :: "r"(p), "r"(w[0]), "r"(w[1]) : "memory");
  else if constexpr (Bytes == 4) asm volatile("st.shared::cluster.u32 [%0], %1;" :: "r"(p), "r"(w[0]) : "memory");
  else if constexpr (Bytes == 2) asm volatile("st.shared::cluster.u16 [%0], %1;" :: "r"(p), "r"(w[0]) : "memory");  // only with: any
  else asm volatile("st.shared::cluster.u8 [%0], %1;" :: "r"(p), "r"(w[0]) : "memory");
}

// Starts a copy of 16 bytes from global to shared memory (sm_80). The thread sees it after its next copy_wait.
template <class T>
WT_FN void copy_async(T* shared, int to, const T* global, i64 from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"((u32)__cvta_generic_to_shared(shared + to)), "l"(global + from) : "memory");
}

WT_FN void copy_wait() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Starts `count` elements on their way to L2 (sm_90), less any at the ends that do not fill 16 aligned bytes.
template <class T>
WT_FN void prefetch_run(const T* base, i64 index, int count) {
  u64 start = ((u64)(base + index) + 15) & ~15ull, end = (u64)(base + index + count) & ~15ull;
  if (start < end) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(start), "r"((u32)(end - start)));
}

WT_FN void sync_block() { __syncthreads(); }

// A barrier for all threads of the cluster, which orders their shared-memory accesses.
WT_FN void sync_cluster() { asm volatile("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory"); }

// The two halves of a cluster barrier that orders no memory: it only shows that every block has started.
WT_FN void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }

WT_FN void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// All 32 lanes of the warp take part in a shuffle.
WT_FN u32 shuffle_xor_word(u32 value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }

WT_FN u32 shuffle_word(u32 value, int lane) { return __shfl_sync(0xffffffffu, value, lane); }

// Programmatic dependent launch (sm_90). A launch that overlaps the previous one touches no global memory before this.
WT_FN void await_previous_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

WT_FN void admit_next_launch() { asm volatile("griddepcontrol.launch_dependents;"); }

// Grids are one-dimensional, but the compiler cannot know that.
WT_FN u32 unknown_zero() { return blockIdx.y; }

// Round to nearest even. `low` lands in the low half.
WT_FN u32 pack_bf16(f32 low, f32 high) { u32 w; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(high), "f"(low)); return w; }

WT_FN u32 pack_f16(f32 low, f32 high) { u32 w; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(w) : "f"(high), "f"(low)); return w; }

// The f16 in the low half of the word.
WT_FN f32 unpack_f16(u32 w) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((unsigned short)w)); return x; }

// Two e4m3 values in the low 16 bits; saturates at 448 and keeps NaN. Needs sm_89; `pack_fp8` works everywhere.
#if __CUDA_ARCH__ >= 890
WT_FN u32 pack_fp8_native(f32 low, f32 high) { unsigned short w; asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(w) : "f"(high), "f"(low)); return w; }
#endif

// Two e5m2 values in the low 16 bits; saturates at 57,344 and keeps NaN. Needs sm_89.
#if __CUDA_ARCH__ >= 890
WT_FN u32 pack_e5m2_native(f32 low, f32 high) { unsigned short w; asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(w) : "f"(high), "f"(low)); return w; }
#endif

// Two e2m1 values in the low byte; saturates at 6, which NaN gives too. Needs sm_100a or a later such architecture.
#if defined(__CUDA_ARCH_SPECIFIC__) && __CUDA_ARCH__ >= 1000
WT_FN u32 pack_fp4_native(f32 low, f32 high) {
  u32 w;
  asm("{ .reg .b8 pair; cvt.rn.satfinite.e2m1x2.f32 pair, %1, %2; cvt.u32.u8 %0, pair; }" : "=r"(w) : "f"(high), "f"(low));
  return w;
}
#endif

// NaN wins, and +0 is greater than -0.
WT_FN f32 max_nan(f32 a, f32 b) { f32 x; asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b)); return x; }

WT_FN f32 min_nan(f32 a, f32 b) { f32 x; asm("min.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b)); return x; }

// Hardware approximations, for `math: fast`. Only exp2_approx flushes: a subnormal result becomes 0.
WT_FN f32 exp2_approx(f32 a) { f32 x; asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(a)); return x; }

WT_FN f32 log2_approx(f32 a) { f32 x; asm("lg2.approx.f32 %0, %1;" : "=f"(x) : "f"(a)); return x; }

WT_FN f32 sqrt_approx(f32 a) { f32 x; asm("sqrt.approx.f32 %0, %1;" : "=f"(x) : "f"(a)); return x; }

WT_FN f32 tanh_approx(f32 a) { f32 x; asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(a)); return x; }

WT_FN f32 divide_approx(f32 a, f32 b) { f32 x; asm("div.full.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b)); return x; }
