// launch: --arch sm_90a --grid 1 --block 256 --arg buffer:1024
// bugs: 1=divergent-warp 2=divergent-warp 3=deadlock 4=invalid-register-count 5=divergent-warp
#include "ptx.cuh"
__global__ __maxnreg__(128) void roles(int* out) {
  const int warp = threadIdx.x / 32;
  if (warp < 4) {
    if (BUG == 1 && warp == 0) asm volatile("setmaxnreg.dec.sync.aligned.u32 48;");
    else if (BUG == 2 ? warp != 3 : BUG != 3 || threadIdx.x % 32) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 136;");
    if (BUG != 5) named_sync(1, 128);
    if (BUG == 4) asm volatile("setmaxnreg.inc.sync.aligned.u32 96;");
    else asm volatile("setmaxnreg.inc.sync.aligned.u32 144;");
  }
  __syncthreads();
  out[threadIdx.x] = 1;
}
