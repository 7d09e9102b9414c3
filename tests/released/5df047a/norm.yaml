inputs: {x: "bf16[T, H]", g: "bf16[H]"}
scalars: {eps: 1.0e-5}
sizes: {T: [1, 512], H: 1024}
program: |
  v = f32(x)
  y = bf16(v * rsqrt(mean(v * v, -1, keepdims=True) + eps)) * g
outputs: [y]
