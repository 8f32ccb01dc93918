// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:256
// bugs: 1=data-race 2=deadlock 3=deadlock 4=data-race 5=uninitialized-mbarrier
#include "ptx.cuh"
__global__ void phases(int* out) {
  __shared__ uint64_t bar;
  __shared__ int cells[64];
  const int t = threadIdx.x;
  if (t == 0 || (BUG == 1 && t == 32)) init(&bar, 64);
  __syncthreads();
  cells[t] = t;
  if (t >= 32 && BUG != 2) asm volatile("mbarrier.arrive_drop.shared.b64 _, [%0];" :: "r"(shared(&bar)) : "memory");
  else arrive(&bar);
  if (t < 32) {
    wait(&bar, 0);
    out[t] = cells[t + 32];
    arrive(&bar);
    if (BUG == 3) arrive(&bar);
    wait(&bar, 1);
  }
  if (BUG != 4) __syncthreads();
  if (t == 0) asm volatile("mbarrier.inval.shared.b64 [%0];" :: "r"(shared(&bar)) : "memory");
  if (BUG == 5 && t == 0) arrive(&bar);
}
