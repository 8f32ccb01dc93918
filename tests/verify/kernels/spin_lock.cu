// launch: --arch sm_80 --grid 3 --block 32 --arg buffer:8 --arg buffer:4
// bugs: 1=data-race 2=data-race 3=data-race 4=deadlock
__device__ void lock(int* word) {
  while (BUG == 1 ? atomicCAS_block(word, 0, 1) : atomicCAS(word, 0, 1)) {}
  if (BUG != 2) __threadfence();
}
__device__ void unlock(int* word) {
  if (BUG != 3) __threadfence();
  atomicExch(word, 0);
}
__global__ void count(int* locks, int* total) {
  if (threadIdx.x) return;
  const int first = BUG == 4 && blockIdx.x == 2;
  lock(locks + first);
  if (BUG == 4) lock(locks + 1 - first);
  *total += 1;
  if (BUG == 4) unlock(locks + 1 - first);
  unlock(locks + first);
}
