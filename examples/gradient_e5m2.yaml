# A gradient's cast for fp8 training, with the peak for the next step. It reads x once.
name: gradient_e5m2
inputs: {x: "bf16[T, H]", scale: "f32[]"}
sizes: {T: [8192], H: 4096}
program: |
  q = e5m2(f32(x) * scale)
  peak = f32(max(abs(x)))
outputs: [q, peak]
