# Too big to emulate, though every axis is short.
inputs:
  x: f32[A, A, A, A, A, A, A]
program: y=sum(x.transpose(6,4,2,0,1,3,5),(1,3))
outputs:
- y
sizes:
  A: 14
