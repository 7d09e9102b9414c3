typedef signed char i8;
typedef unsigned char u8;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
// Storage only: in a register such a value is an f32.
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };
struct fp8 { u8 bits; };
// PLAIN is coherent. READ_ONLY needs memory that the launch never writes. STREAM is coherent, and first to be evicted.
enum Hint { PLAIN, READ_ONLY, STREAM };
