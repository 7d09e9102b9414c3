inputs: {x: "f16[T, 192]"}
sizes: {T: [640]}
program: y = relu(x).T
outputs: [y]
