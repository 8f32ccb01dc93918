// launch: --grid 1 --block 2 --arg map:{buffer:256,type=u32,shape=2x32,box=1x32} --arg buffer:256
// bugs: 1=copy-in-flight 2=invalid-tensor-map
// Two threads load by one map and for one mbarrier. Each must have read the map before it changes.
#include "hopper.cuh"
__global__ void reload(Map* map, uint32_t* other) {
  __shared__ alignas(128) uint32_t rows[2][32];
  __shared__ uint64_t full;
  const int t = threadIdx.x;
  if (t == 0) init(&full, 2);
  __syncwarp();
  if (BUG == 2) asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(rows) : "memory");
  expect_bytes(&full, 128);
  tensor_load(rows[t], *map, 0, t, &full);
  if (BUG != 1 || t == 1) bulk_commit(), bulk_wait_read<0>();
  __syncwarp();
  if (t == 1) asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;" :: "l"(map), "l"(other) : "memory");
  wait(&full, 0);
}
