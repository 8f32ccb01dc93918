// launch: --arch sm_80 --grid 1 --block 128 --arg buffer:512 --arg 64
// bugs: 1=divergent-warp 2=uninitialized-read
#include <cassert>
__global__ void votes(int* out, int n) {
  __shared__ int cells[128];
  const int t = threadIdx.x;
  assert(__syncthreads_count(t % 4 == 0) == 32 && __syncthreads_or(t == 9) && !__syncthreads_and(t != 9));
  if (t >= n) return;
  cells[t] = t;
  if (BUG == 1) {
    if (t % 2) { __syncthreads(); out[t] = cells[0]; } else { out[t] = 1; asm volatile("bar.sync 0;" ::: "memory"); }
  }
  __syncthreads();
  out[t] = cells[(t + 1) % (n + (BUG == 2))];
}
