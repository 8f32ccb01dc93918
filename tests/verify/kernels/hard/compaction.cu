// launch: --arch sm_80 --grid 2 --block 64 --arg buffer:4 --arg buffer:172
// bugs: 1 2
__global__ void keep(int* count, int* out) {
  const int i = blockIdx.x * 64 + threadIdx.x;
  if (i % 3 == 0 || (BUG == 1 && i == 1)) out[BUG == 2 ? atomicAdd_block(count, 1) : atomicAdd(count, 1)] = i;
}
