# Too big to emulate, with its sizes written into two reshapes.
inputs:
  x: f16[16, 256, 270, 480]
program: y=x.reshape(16,64,2,2,270,480).transpose(0,1,4,2,5,3).reshape(16,64,540,960)
outputs:
- y
