// launch: --arch sm_80 --grid 1 --block 128 --arg buffer:256 --arg 3
// bugs: 1=deadlock 2=data-race 3=data-race
// Two groups take turns through named barriers.
#include "ptx.cuh"
__global__ void turns(int* out, int rounds) {
  const int group = threadIdx.x / 64;
  if (group == 1 && BUG != 1) named_arrive(1, 128);
  if (group == 0 && BUG == 2) named_arrive(2, 128);
  for (int round = 0; round < rounds; round++) {
    named_sync(1 + group, 128);
    if (BUG == 3) named_arrive(2 - group, 128);
    out[threadIdx.x % 64] += 1;
    if (BUG != 3 && (group == 0 || round + 1 < rounds)) named_arrive(2 - group, 128);
  }
}
