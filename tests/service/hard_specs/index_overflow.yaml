# Multiplied out, these indices pass 64 bits at 1024 x 768.
inputs: {x: "f32[A, B]"}
sizes: {A: [64], B: [48]}
program: |
  v = x.T.reshape(A, B)
  v = v.T.reshape(A, B)
  v = v.T.reshape(A, B)
  v = v.T.reshape(A, B)
  v = v.T.reshape(A, B)
  v = v.T.reshape(A, B)
outputs: [v]
