// launch: --arch sm_80 --grid 3 --block 32 --arg buffer:12 --arg buffer:4
// bugs: 1=data-race 2=data-race 3=data-race
__device__ unsigned finished;
__global__ void total(int* partial, int* out) {
  __shared__ bool last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x + 1;
    if (BUG != 1) __threadfence();
    last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - (BUG == 3 ? 2 : 1);
    if (BUG != 2) __threadfence();
  }
  __syncthreads();
  if (last && threadIdx.x < gridDim.x) atomicAdd(out, partial[threadIdx.x]);
}
