// launch: --arch sm_80 --grid 1 --block 128 --arg buffer:256 --arg 3
// bugs: 1=invalid-barrier 2=data-race 3=data-race 4=data-race 5=divergent-warp 6=barrier-count-mismatch 7=invalid-barrier
#include "ptx.cuh"
__global__ void roles(int* out, int rounds) {
  __shared__ int box[64];
  const int t = threadIdx.x % 64, full = BUG == 1 ? 13 + rounds : 1, empty = BUG == 2 ? 1 : 2;
  for (int round = 0; round < rounds; round++) {
    if (threadIdx.x < 64) {
      if (round && BUG != 3) named_sync(empty, 128);
      if (BUG == 4) named_arrive(full, 128);
      box[t] = round;
      if (BUG != 4 && (BUG != 5 || t != 7)) named_arrive(full, BUG == 6 ? 96 : 128);
    } else {
      named_sync(full, BUG == 7 ? 125 + rounds * 2 : 128);
      out[t] += box[63 - t];
      if (round + 1 < rounds && BUG != 3) named_arrive(empty, 128);
    }
  }
}
