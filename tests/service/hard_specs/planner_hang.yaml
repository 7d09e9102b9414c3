# Multiplied out, these indices grow exponentially with each step.
inputs: {x: "f32[A, B, C, D, E, F, G, H]"}
sizes: {A: [2, 3], B: [3, 4], C: [4, 5], D: [5, 6], E: [6, 7], F: [7, 8], G: [3], H: [3]}
program: |
  v = x.T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape)
  v = v.T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape)
  v = v.T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape).T.reshape(x.shape)
outputs: [v]
