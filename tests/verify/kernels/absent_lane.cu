// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:128 --arg 20
// bugs: 1=absent-lane 2=absent-lane
__global__ void sum(int* out, int n) {
  const unsigned mask = __ballot_sync(~0u, threadIdx.x < n);
  if (threadIdx.x >= n) return;
  int value = threadIdx.x;
  for (int step = 16; step; step /= 2) {
    const int other = __shfl_down_sync(BUG == 2 ? ~0u : mask, value, step);
    if (BUG || threadIdx.x + step < n) value += other;
  }
  if (threadIdx.x == 0) *out = value;
}
