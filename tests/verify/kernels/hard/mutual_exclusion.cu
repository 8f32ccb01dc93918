// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:8 --arg buffer:4
// bugs: 1 2
// Each block raises its flag and enters only if the other's is down, which needs a sequentially consistent fence.
#include "../ptx.cuh"
__global__ void dekker(uint32_t* flags, int* data) {
  STORE("relaxed.gpu", flags + blockIdx.x, 1);
  if (BUG == 1) asm volatile("fence.acq_rel.gpu;" ::: "memory");
  else if (BUG != 2) asm volatile("fence.sc.gpu;" ::: "memory");
  if (!LOAD("acquire.gpu", flags + 1 - blockIdx.x)) *data = blockIdx.x + 1;
}
