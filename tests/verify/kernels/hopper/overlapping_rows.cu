// launch: --grid 1 --block 64 --arg map:{buffer:256,type=u32,shape=2x32,box=2x32}
// bugs: 1=invalid-copy
// The stride of a map is set in the kernel. It counts bytes, and not elements.
#include "hopper.cuh"
__global__ void store(Map* map) {
  __shared__ alignas(128) uint32_t rows[64];
  rows[threadIdx.x] = threadIdx.x;
  proxy_fence();
  __syncthreads();
  if (threadIdx.x) return;
  asm volatile("tensormap.replace.tile.global_stride.global.b1024.b64 [%0], 0, %1;"
               "fence.proxy.tensormap::generic.release.gpu;"
               "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map), "l"(BUG ? 32ull : 128ull) : "memory");
  tensor_store(*map, 0, 0, rows);
  bulk_commit(), bulk_wait<0>();
}
