// Typed accesses over the word-sized primitives. prelude.py explains the lines marked `only with`.

template <class A, class B> constexpr bool same_type = false;
template <class A> constexpr bool same_type<A, A> = true;

template <class T> constexpr bool is_byte = same_type<T, bool> || same_type<T, i8> || same_type<T, u8>;

template <class T> struct InRegister { typedef T type; };
template <> struct InRegister<f16> { typedef f32 type; };
template <> struct InRegister<bf16> { typedef f32 type; };
template <> struct InRegister<fp8> { typedef f32 type; };
template <> struct InRegister<e5m2> { typedef f32 type; };  // only with: e5m2
template <> struct InRegister<e8m0> { typedef f32 type; };  // only with: e8m0
template <class T> using value_of = typename InRegister<T>::type;

// Element `i` of words that lie as they do in memory.
template <class T>
WT_FN value_of<T> decode(const u32* w, int i) {
  if constexpr (sizeof(T) == 8) {
    i64 bits = (i64)((u64)w[2 * i + 1] << 32 | w[2 * i]);
    if constexpr (same_type<T, f64>) return __longlong_as_double(bits);
    else return bits;
  }
  else if constexpr (same_type<T, f32>) return __uint_as_float(w[i]);
  else if constexpr (same_type<T, i32>) return (i32)w[i];
  else if constexpr (same_type<T, bf16>) return __uint_as_float(i & 1 ? w[i >> 1] & 0xffff0000u : w[i >> 1] << 16);
  else if constexpr (same_type<T, u32>) return w[i];  // only with: u32
  else if constexpr (same_type<T, u16>) return (T)(w[i >> 1] >> (i & 1) * 16);  // only with: u16
  else if constexpr (same_type<T, f16>) return f16_from_bits(w[i >> 1] >> (i & 1) * 16);  // only with: f16_to_bits f16_from_bits
  else if constexpr (same_type<T, fp8>) return fp8_from_bits(w[i >> 2] >> (i & 3) * 8);  // only with: fp8_to_bits fp8_from_bits
  else if constexpr (same_type<T, e5m2>) return e5m2_from_bits(w[i >> 2] >> (i & 3) * 8);  // only with: e5m2_to_bits e5m2_from_bits
  else if constexpr (same_type<T, e5m2>) return unpack_f16((w[i >> 2] >> (i & 3) * 8 & 0xffu) << 8);  // only with: e5m2
  else if constexpr (same_type<T, e8m0>) return e8m0_from_bits(w[i >> 2] >> (i & 3) * 8);  // only with: e8m0
  else if constexpr (same_type<T, f16>) return unpack_f16(w[i >> 1] >> (i & 1) * 16);
  else if constexpr (same_type<T, i16>) return (T)(w[i >> 1] >> (i & 1) * 16);  // only with: i16
  else if constexpr (same_type<T, fp8>) return unpack_fp8(w[i >> 2] >> (i & 3) * 8);
  else if constexpr (!is_byte<T>) static_assert(is_byte<T>, "decode has no branch for this dtype");  // only with: any
  else return (T)(u8)(w[i >> 2] >> (i & 3) * 8);
}

// N values as words. Narrow floats are rounded here, in pairs.
template <class T, int N>
WT_FN void encode(u32* w, const value_of<T>* v) {
  constexpr int step = sizeof(T) < 4 && N > 1 ? 2 : 1;
#pragma unroll
  for (int i = 0; i < N; i += step) {
    if constexpr (sizeof(T) == 8) {
      u64 bits;
      if constexpr (same_type<T, f64>) bits = (u64)__double_as_longlong(v[i]);
      else bits = (u64)v[i];
      w[2 * i] = (u32)bits;
      w[2 * i + 1] = (u32)(bits >> 32);
    }
    else if constexpr (same_type<T, f32>) w[i] = __float_as_uint(v[i]);
    else if constexpr (same_type<T, i32>) w[i] = (u32)v[i];
    else if constexpr (same_type<T, u32>) w[i] = v[i];  // only with: u32
    else if constexpr (same_type<T, u16>) w[i >> 1] = (u32)v[i] | (u32)v[i + step - 1] << 16;  // only with: u16
    else if constexpr (same_type<T, bf16>) w[i >> 1] = bf16_stored(v[i]) | bf16_stored(v[i + step - 1]) << 16;  // only with: bf16_from_bits
    else if constexpr (same_type<T, f16>) w[i >> 1] = f16_to_bits(v[i]) | f16_to_bits(v[i + step - 1]) << 16;  // only with: f16_to_bits f16_from_bits
    else if constexpr (same_type<T, fp8>) w[i >> 2] = (i & 2 ? w[i >> 2] : 0u) | (fp8_to_bits(v[i]) | fp8_to_bits(v[i + step - 1]) << 8) << (i & 2) * 8;  // only with: fp8_to_bits fp8_from_bits
    else if constexpr (same_type<T, e5m2>) w[i >> 2] = (i & 2 ? w[i >> 2] : 0u) | (e5m2_to_bits(v[i]) | e5m2_to_bits(v[i + step - 1]) << 8) << (i & 2) * 8;  // only with: e5m2_from_bits
    else if constexpr (same_type<T, bf16>) w[i >> 1] = pack_bf16(v[i], v[i + step - 1]);
    else if constexpr (same_type<T, f16>) w[i >> 1] = pack_f16(v[i], v[i + step - 1]);
    else if constexpr (same_type<T, i16>) w[i >> 1] = ((u32)v[i] & 0xffffu) | (u32)v[i + step - 1] << 16;  // only with: i16
    else {
      u32 pair;
      if constexpr (same_type<T, fp8>) pair = pack_fp8(v[i], v[i + step - 1]);
      else if constexpr (same_type<T, e5m2>) pair = e5m2_pair(v[i], v[i + step - 1]);  // only with: e5m2
      else if constexpr (same_type<T, e8m0>) pair = e8m0_to_bits(v[i]) | e8m0_to_bits(v[i + step - 1]) << 8;  // only with: e8m0
      else if constexpr (!is_byte<T>) static_assert(is_byte<T>, "encode has no branch for this dtype");  // only with: any
      else pair = (u32)(u8)v[i] | (u32)(u8)v[i + step - 1] << 8;
      w[i >> 2] = i & 2 ? w[i >> 2] | pair << 16 : pair;
    }
  }
}

// N elements in registers, as they lie in memory.
template <class T, int N>
struct Packed {
  u32 words[(N * sizeof(T) + 3) / 4];
  WT_FN value_of<T> operator[](int i) const { return decode<T>(words, i); }
  template <int Width>
  WT_FN void put_words(int i, const u32* w) {
    constexpr int size = sizeof(T), bytes = Width * size;
    if constexpr (bytes >= 4) {
#pragma unroll
      for (int k = 0; k < bytes / 4; ++k) words[(i * size >> 2) + k] = w[k];
    } else {
      u32 shift = (i * size & 3) * 8, mask = ((1u << bytes * 8) - 1) << shift;
      words[i * size >> 2] = (words[i * size >> 2] & ~mask) | (w[0] << shift & mask);
    }
  }
  WT_FN void put_value(int i, value_of<T> v) { u32 w[2]; encode<T, 1>(w, &v); put_words<1>(i, w); }
};

// Makes the compiler decode the words afresh. It would otherwise keep every element as an f32 from sweep to sweep.
template <class T, int N>
WT_FN void keep_packed(Packed<T, N>& held) {
#pragma unroll
  for (u32& word : held.words) word += unknown_zero();
}

template <Hint H, class T>
WT_FN value_of<T> read_global(const T* base, i64 index) { u32 w[2]; load_global<sizeof(T), H>(w, base, index); return decode<T>(w, 0); }

template <int Width, Hint H, class T, int N>
WT_FN void fetch_global(Packed<T, N>& to, int i, const T* base, i64 index) {
  u32 w[4];
  load_global<Width * sizeof(T), H>(w, base, index);
  to.template put_words<Width>(i, w);
}

template <int Width, Hint H, class T>
WT_FN void flush_global(T* base, i64 index, const value_of<T>* v) {
  u32 w[4];
  encode<T, Width>(w, v);
  store_global<Width * sizeof(T), H>(base, index, w);
}

template <Hint H, class T>
WT_FN void write_global(T* base, i64 index, value_of<T> v) { flush_global<1, H>(base, index, &v); }

template <class T>
WT_FN value_of<T> read_shared(const T* base, int index) { u32 w[2]; load_shared<sizeof(T)>(w, base, index); return decode<T>(w, 0); }

template <int Width, class T, int N>
WT_FN void fetch_shared(Packed<T, N>& to, int i, const T* base, int index) {
  u32 w[4];
  load_shared<Width * sizeof(T)>(w, base, index);
  to.template put_words<Width>(i, w);
}

template <int Width, class T>
WT_FN void flush_shared(T* base, int index, const value_of<T>* v) {
  u32 w[4];
  encode<T, Width>(w, v);
  store_shared<Width * sizeof(T)>(base, index, w);
}

template <class T>
WT_FN void write_shared(T* base, int index, value_of<T> v) { flush_shared<1>(base, index, &v); }

template <class T>
WT_FN void write_cluster(T* base, int index, int rank, value_of<T> v) {
  u32 w[2];
  encode<T, 1>(w, &v);
  store_cluster<sizeof(T)>(base, index, rank, w);
}

template <class T>
WT_FN T shuffle_xor(T v, int mask) {
  u32 w[2];
  encode<T, 1>(w, &v);
  w[0] = shuffle_xor_word(w[0], mask);
  if constexpr (sizeof(T) == 8) w[1] = shuffle_xor_word(w[1], mask);
  return decode<T>(w, 0);
}

// n / d for n below 2^31, with the multiplier and shift that the host worked out for d.
WT_FN i32 divide_by(u32 n, u32 multiplier, i32 shift) { return (i32)((n + __umulhi(n, multiplier)) >> shift); }

WT_FN i64 floor_index(i64 n, i64 d) { return d > 0 ? n / d - (n % d < 0) : 0; }

// For kernels with very many: inlined, each adds branches, and compile time grows faster than their number.
__attribute__((noinline)) __device__ inline i64 floor_index_call(i64 n, i64 d) { return floor_index(n, d); }
