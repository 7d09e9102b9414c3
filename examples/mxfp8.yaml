# MXFP8 with floor scales, for finite inputs. One launch.
name: mxfp8
inputs: {x: "f32[T, H]"}
sizes: {T: [1, 8192], H: 4096}
program: |
  v = x.reshape(T, H // 32, 32)
  e = maximum((bitcast(max(abs(v), -1), i32) >> 23) - 8, 0)
  q = fp8(ldexp(v, 127 - e[..., None])).reshape(T, H)
  scale = bitcast(u8(e), e8m0)
outputs: [q, scale]
