// launch: --arch sm_80 --grid 1 --block 48 --arg buffer:192
// bugs: 1=deadlock 2=divergent-warp 3=data-race
#include <cassert>
__global__ void exchange(int* out) {
  __shared__ int cells[48];
  const int t = threadIdx.x, lane = t % 32, width = t < 32 ? 32 : 16;
  const unsigned all = t < 32 ? ~0u : 0xffff, odd = __ballot_sync(all, lane % 2);
  int sum = lane;
  for (int step = width / 2; step; step /= 2) sum += __shfl_xor_sync(all, sum, step);
  assert(sum == width * (width - 1) / 2 && sum == __reduce_add_sync(all, lane));
  assert(__match_any_sync(all, lane % 2) == (lane % 2 ? odd : all ^ odd));
  if (lane % 2) sum = __shfl_sync(BUG == 1 ? all : BUG == 2 ? odd & ~2u : odd, sum, 3);
  cells[t] = sum;
  if (BUG == 3) sum = __shfl_sync(all, sum, 0); else __syncwarp(all);
  out[t] = cells[t ^ 1] + sum;
}
