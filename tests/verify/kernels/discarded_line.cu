// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:256 --arg buffer:128
// bugs: 1=data-race 2=uninitialized-read 3=misaligned-access
__global__ void consume(int* scratch, int* out) {
  out[threadIdx.x] = scratch[threadIdx.x];
  if (BUG != 1) __syncwarp();
  if (threadIdx.x == 0) asm volatile("discard.global.L2 [%0], 128;" :: "l"(scratch + 4 * (BUG == 3)) : "memory");
  __syncwarp();
  if (BUG != 2) scratch[threadIdx.x] = 1;
  __syncwarp();
  out[threadIdx.x] += scratch[31 - threadIdx.x];
}
