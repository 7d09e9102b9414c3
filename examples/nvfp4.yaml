# NVFP4, with its scales padded and in tile order. One launch that reads x once.
name: nvfp4
inputs: {x: "bf16[T, H]", outer: "f32[]"}
sizes: {T: [1, 64, 8192], H: 4096}
program: |
  v = f32(x).reshape(T, H // 16, 16)
  s = fp8(clip(max(abs(v), -1) / 6 / outer, 2 ** -6, 448))
  q = pack_fp4((v * (1 / outer / f32(s))[..., None]).reshape(T, H))
  scale = pad(s, ((0, -T % 128), (0, 0))).reshape(-1, 4, 32, H // 64, 4).transpose(0, 3, 2, 1, 4).reshape(-1)
outputs: [q, scale]
