// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:4
// bugs: 1=unordered-volatile
// The old warp reduction, which took the lanes to run in step.
__global__ void sum(int* out) {
  __shared__ volatile int cells[64];
  const int t = threadIdx.x;
  cells[t] = t, cells[t + 32] = 0;
  __syncwarp();
  for (int step = 16; step; step /= 2) {
    const int total = cells[t] + cells[t + step];
    if (BUG != 1) __syncwarp();
    cells[t] = total;
    if (BUG != 1) __syncwarp();
  }
  if (t == 0) *out = cells[0];
}
