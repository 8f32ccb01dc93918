// launch: --arch sm_90a --grid 1 --block 384 --arg buffer:1536
// bugs: 1=deadlock 2=deadlock 3=deadlock 4=deadlock
__global__ __launch_bounds__(384, 1) void roles(int* out) {
  if (threadIdx.x < 128) {
    if (BUG != 1 && (BUG != 2 || threadIdx.x < 32))
      asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(BUG == 3 ? 56 : 40));
    if (BUG == 4) __syncthreads();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(BUG == 4 ? 240 : 232));
    if (BUG == 4) __syncthreads();
  }
  __syncthreads();
  out[threadIdx.x] = 1;
}
