// launch: --arch sm_80 --grid 2 --block 64 --arg buffer:8
// bugs: 1=data-race
// Many threads raise one flag.
__global__ void any(int* found) {
  __shared__ int own;
  if (threadIdx.x == 0) own = 0;
  __syncthreads();
  if (threadIdx.x % 5 == 0) { if (BUG == 1) own = threadIdx.x; else *(volatile int*)&own = 1; }
  __syncthreads();
  if (threadIdx.x == 0 && own) atomicMax(found, blockIdx.x);
}
