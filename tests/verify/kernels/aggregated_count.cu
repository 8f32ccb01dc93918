// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:4
// bugs: 1=data-race
__global__ void count(int* total) {
  if (threadIdx.x % 3) return;
  const unsigned active = __activemask();
  if (threadIdx.x % 32 != __ffs(active) - 1) return;
  if (BUG == 1) *total += __popc(active); else atomicAdd(total, __popc(active));
}
