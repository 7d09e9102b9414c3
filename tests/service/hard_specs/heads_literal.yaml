# Too big to emulate, with its sizes written into a reshape.
inputs:
  x: bf16[8, 4096, 4096]
program: y=x.reshape(8,4096,32,128).transpose(0,2,1,3)
outputs:
- y
