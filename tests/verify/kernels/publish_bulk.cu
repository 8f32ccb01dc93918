// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:128 --arg buffer:4 --arg buffer:128
// bugs: 1=copy-in-flight 2=copy-in-flight 3=copy-in-flight 4=copy-in-flight
// A bulk store is announced to another block.
#include "ptx.cuh"
__global__ void publish(float* data, uint32_t* flag, float* out) {
  __shared__ alignas(16) float tile[32];
  const int t = threadIdx.x;
  if (blockIdx.x == 1) {
    while (!LOAD("acquire.gpu", flag)) {}
    out[t] = data[t];
    return;
  }
  tile[t] = 1;
  proxy_fence();
  __syncthreads();
  if (t == 0) {
    bulk_store(data, tile, 128);
    bulk_commit();
    if (BUG == 1) bulk_wait_read<0>(); else if (BUG != 2) bulk_wait<0>();
  }
  if (BUG == 2) __threadfence();
  if (t != (BUG == 3)) return;
  if (BUG == 4) STORE("relaxed.gpu", flag, 1); else STORE("release.gpu", flag, 1);
  bulk_wait<0>();
}
