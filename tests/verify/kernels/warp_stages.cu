// launch: --arch sm_90a --grid 2 --block 96 --arg buffer:2048 --arg buffer:2048 --arg 4
// bugs: 1=data-race 2=copy-in-flight 3=unfenced-bulk-copy 4=copy-in-flight 5=copy-in-flight
// One warp loads, one computes in place, and one stores.
#include "ptx.cuh"
__global__ void stages(const float* in, float* out, int tiles) {
  __shared__ alignas(128) float stage[2][64];
  __shared__ uint64_t loaded[2], computed[2], stored[2];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (threadIdx.x < 2) init(loaded + lane, 1), init(computed + lane, BUG == 1 ? 1 : 32), init(stored + lane, 1);
  __syncthreads();
  for (int i = 0; i < tiles; i++) {
    const int s = i % 2, parity = i / 2 % 2, offset = (blockIdx.x * tiles + i) * 64;
    if (warp == 0 && lane == 0) {
      if (i >= 2) wait(BUG == 2 ? computed + s : stored + s, parity ^ 1);
      expect_bytes(loaded + s, 256);
      bulk_load(stage[s], in + offset, 256, loaded + s);
    } else if (warp == 1) {
      wait(loaded + s, parity);
      stage[s][lane] += 1;
      if (BUG == 3) proxy_fence();
      stage[s][lane + 32] += 1;
      if (BUG != 3) proxy_fence();
      if (BUG != 1 || lane == 0) arrive(computed + s);
    } else if (warp == 2 && lane == 0) {
      wait(BUG == 4 ? loaded + s : computed + s, parity);
      bulk_store(out + offset, stage[s], 256);
      if (BUG == 5) bulk_wait_read<0>();
      bulk_commit();
      if (BUG != 5) bulk_wait_read<0>();
      arrive(stored + s);
    }
  }
  bulk_wait<0>();
}
