// launch: --arch sm_80 --grid 1 --block 3 --arg buffer:8 --arg buffer:4
// bugs: 1=data-race 2=data-race
#include "ptx.cuh"
__global__ void count(uint32_t* lock, int* total) {
  const uint32_t ticket = atomicAdd(lock, 1);
  while (LOAD("acquire.gpu", lock + 1) != ticket) {}
  if (BUG == 1) STORE("release.gpu", lock + 1, ticket + 1);
  *total += 1;
  if (BUG == 2) STORE("relaxed.gpu", lock + 1, ticket + 1);
  else if (BUG != 1) STORE("release.gpu", lock + 1, ticket + 1);
}
