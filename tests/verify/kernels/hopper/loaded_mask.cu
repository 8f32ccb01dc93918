// launch: --grid 1 --block 32 --arg map:{buffer:128,type=u32,shape=1x32,box=1x32} --arg buffer:128
// bugs: 1=uninitialized-read 2=out-of-bounds
// A mask that comes by a tensor copy is zero only in this launch. The map is a parameter, and so constant.
#include "hopper.cuh"
__global__ void pick(const __grid_constant__ Map map, uint32_t* out) {
  __shared__ alignas(128) uint32_t mask[32];
  __shared__ volatile uint32_t values[32];
  __shared__ uint64_t full;
  const int t = threadIdx.x;
  if (t == 0) init(&full, 1), expect_bytes(&full, 128), tensor_load(mask, map, 0, 0, &full);
  if (BUG != 1 || t < 16) values[t] = t;
  __syncwarp();
  wait(&full, 0);
  const uint32_t value = values[t];
  out[t] = mask[t] ? value : 0;
  if (BUG == 2 && t == 0)
    asm volatile("tensormap.replace.tile.global_address.b1024.b64 [%0], %1;" :: "l"(&map), "l"(out) : "memory");
}
