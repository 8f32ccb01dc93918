// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:6144 --arg buffer:256 --arg 6
// bugs: 1=copy-in-flight 2=copy-in-flight 3=copy-in-flight 4=out-of-bounds 5=copy-in-flight 6=copy-in-flight
#include "ptx.cuh"
__global__ void total(const float4* in, float* out, int tiles) {
  __shared__ float4 stage[3][64];
  const int t = threadIdx.x;
  for (int tile = 0; tile < 2; tile++) {
    copy16(&stage[tile][t], in + tile * 64 + t);
    if (BUG != 1 || tile == 1) commit();
  }
  float sum = 0;
  for (int tile = 0; tile < tiles; tile++) {
    if (BUG == 3) __syncthreads();
    wait_group<BUG == 2 ? 2 : 1>();
    if (BUG != 3) __syncthreads();
    if (tile + 2 < tiles || BUG == 4) copy16(&stage[(tile + 2) % (BUG == 6 ? 2 : 3)][t], in + (tile + 2) * 64 + t);
    if (tile + 2 < tiles || BUG != 5) commit();
    sum += stage[tile % (BUG == 6 ? 2 : 3)][63 - t].y;
  }
  out[t] = sum;
}
