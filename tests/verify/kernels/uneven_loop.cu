// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:400 --arg 100
// bugs: 1=divergent-warp 2=divergent-warp
// The last pass of a strided loop has idle threads.
__global__ void smooth(int* data, int n) {
  __shared__ int cells[64];
  for (int i = threadIdx.x; BUG == 1 ? i < n : i - threadIdx.x < n; i += 64) {
    cells[threadIdx.x] = i < n ? data[i] : 0;
    __syncthreads();
    if (i < n) data[i] = cells[(threadIdx.x + 1) % 64];
    if (BUG != 2 || i < n) __syncthreads();
  }
  __syncthreads();
  cells[threadIdx.x] = 0;
  __syncthreads();
  if (threadIdx.x == 0) data[0] = cells[1];
}
