// launch: --arch sm_80 --grid 2 --block 64 --arg buffer:4 --arg buffer:768 --arg 3
// bugs: 1=data-race 2=data-race
__global__ void persistent(int* next, int* out, int tiles) {
  __shared__ int tile;
  while (true) {
    if (threadIdx.x == 0) tile = BUG == 1 ? atomicAdd_block(next, 1) : atomicAdd(next, 1);
    __syncthreads();
    const int mine = tile;
    if (mine >= tiles) return;
    out[mine * 64 + threadIdx.x] = mine;
    if (BUG != 2) __syncthreads();
  }
}
