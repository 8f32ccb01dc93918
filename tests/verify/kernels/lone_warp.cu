// launch: --arch sm_90a --grid 2 --block 160 --arg buffer:1280
// bugs: 1=divergent-warp
// The fifth warp is no warpgroup.
__global__ __maxnreg__(128) void roles(int* out) {
  if (threadIdx.x < 128 || BUG == 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  out[blockIdx.x * 160 + threadIdx.x] = 1;
}
