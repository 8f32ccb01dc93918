// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:1024 --arg buffer:1024 --arg buffer:16
// bugs: 1=data-race
#include "ptx.cuh"
__global__ void stream(const float4* in, float4* out, float* total) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  uint64_t policy;
  float4 v;
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("prefetch.global.L2 [%0];" :: "l"(in + i));
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], 16;" :: "l"(in + i));
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v4.f32 {%0, %1, %2, %3}, [%4], %5;"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "l"(in + i), "l"(policy));
  v.x += __ldcg(&in[i].y) + __ldlu(&in[i].z) + __ldcv(&in[i].w) + __isGlobal(in) + __isShared(in);
  __stcs(out + i, v);
  if (BUG == 1) v.y = __ldcg(&out[i ^ 32].x);
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(total), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w) : "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}
