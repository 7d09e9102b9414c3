inputs: {x: "f32[T, 96]"}
sizes: {T: [20000]}
program: y = x / sum(abs(x), 0)
outputs: [y]
