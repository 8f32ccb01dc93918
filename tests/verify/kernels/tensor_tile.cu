// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:128
// bugs: 1=data-race 2=deadlock 3=misaligned-access
#include <cassert>
#include <cuda_fp16.h>
#include "ptx.cuh"
__global__ void product(float* out) {
  __shared__ alignas(16) half tile[16][16];
  const int t = threadIdx.x;
  for (int i = t; i < 256; i += 32) tile[i / 16][i % 16] = __int2half_rn(i / 16);
  if (BUG != 1) __syncwarp();
  uint32_t a[4] = {}, ones = 0x3c003c00;
  if (BUG != 2 || t < 16)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(shared(&tile[t % 16][t / 16 * (BUG == 3 ? 4 : 8)])) : "memory");
  float d[4] = {};
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %8}, {%0, %1, %2, %3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(ones));
  assert(BUG || (d[0] == t / 4 * 16 && d[3] == (t / 4 + 8) * 16));
  out[t] = d[0];
}
