// launch: --arch sm_80 --grid 2 --block 96 --arg buffer:64 --arg 500
// bugs: 1=uninitialized-read 2=data-race 3=data-race 4=data-race 5=data-race
__global__ void histogram(unsigned* bins, int n) {
  __shared__ unsigned own[16];
  if (threadIdx.x < (BUG == 1 ? 15 : 16)) own[threadIdx.x] = 0;
  if (BUG != 2) __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    if (BUG == 3) own[i * i % 31 / 2]++; else atomicAdd(&own[i * 7 % 16], 1);
  if (BUG != 4) __syncthreads();
  if (threadIdx.x >= 16) return;
  if (BUG == 5) atomicAdd_block(bins + threadIdx.x, own[threadIdx.x]);
  else atomicAdd(bins + threadIdx.x, own[threadIdx.x]);
}
