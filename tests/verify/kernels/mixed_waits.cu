// launch: --arch sm_90a --grid 1 --block 32 --arg buffer:1024 --arg buffer:512
// bugs: 1=copy-in-flight 2=copy-in-flight 3=copy-in-flight 4=copy-in-flight 5=unfenced-bulk-copy 6=copy-in-flight
// Each kind of copy has its own groups, and each thread its own.
#include "ptx.cuh"
__global__ void through(const float4* in, float4* out) {
  __shared__ float4 tile[32];
  const int t = threadIdx.x;
  if (BUG == 6) copy16(tile + t, in + 32 + t);
  copy16(tile + t, in + t);
  if (BUG == 1) bulk_commit(); else commit();
  if (BUG == 2) bulk_wait<0>(); else if (BUG != 3 || t == 0) wait_group<0>();
  if (BUG != 5) proxy_fence();
  __syncthreads();
  if (t != 0) return;
  bulk_store(out, tile, 512);
  bulk_commit();
  if (BUG == 4) asm volatile("cp.async.wait_all;" ::: "memory"); else bulk_wait_read<0>();
  *(volatile float*)tile = 0;
}
