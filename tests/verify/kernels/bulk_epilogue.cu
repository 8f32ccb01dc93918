// launch: --arch sm_90a --grid 1 --block 64 --arg buffer:1024 --arg 4
// bugs: 1=copy-in-flight 2=copy-in-flight 3=copy-in-flight 4=unfenced-bulk-copy 5=unfenced-bulk-copy 6=misaligned-access 7=copy-in-flight 8=copy-in-flight 9=early-exit
#include "ptx.cuh"
__global__ void emit(float* out, int tiles) {
  __shared__ alignas(128) float stage[2][64];
  const int t = threadIdx.x;
  for (int i = 0; i < tiles; i++) {
    if (t == (BUG == 1)) bulk_wait_read<BUG == 2 ? 2 : 1>();
    if (BUG != 3) __syncthreads();
    if (BUG == 4) proxy_fence();
    stage[i % 2][t] = i + t;
    if (BUG != 4 && BUG != 5) proxy_fence();
    __syncthreads();
    if (t == 0) {
      bulk_store(out + i * 64 + (BUG == 6 && i == 0), stage[i % 2], BUG == 6 && i == 0 ? 240 : 256);
      if (BUG != 7) bulk_commit();
    }
  }
  if (t != 0 || BUG == 9) return;
  if (BUG == 8) bulk_wait_read<0>(); else bulk_wait<0>();
  proxy_fence();
  out[0] += out[64 * (tiles - 1)];
}
