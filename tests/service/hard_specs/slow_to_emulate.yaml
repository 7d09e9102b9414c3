# Small tensors, and 10^12 terms.
inputs:
  a: f32[N]
  b: f32[N]
program: y = sum(abs(a[:,None]-b[None,:]))
outputs:
- y
sizes:
  N: 1048576
