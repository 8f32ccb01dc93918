// launch: --arch sm_100a --grid 2 --block 96 --arg buffer:16384 --arg buffer:2048
// bugs: 1=invalid-tensor-memory 2=invalid-tensor-memory 3=data-race 4=tensor-memory-in-flight 5=tensor-memory-in-flight 6=tensor-memory-in-flight 7=deadlock 8=invalid-tensor-memory 9=tensor-memory-in-flight 10=data-race
// Two lanes multiply into one accumulator with no wait between them. A later allocation waits for its columns.
#define GROUP 1
#include "blackwell.cuh"
HELPER void multiply5(uint32_t d, const void* tile, int adds) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0;" TC("mma") ".kind::f16 [%0], %1, %1, %2, p; }"
               :: "r"(d), "l"(describe5(tile)), "r"(shape(128, 8)), "r"(adds) : "memory");
}
HELPER void store_column(uint32_t address, float value) {
  asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1}; tcgen05.wait::st.sync.aligned;" :: "r"(address), "f"(value) : "memory");
}
__global__ void product(const uint4* in, float4* out) {
  __shared__ alignas(1024) uint4 tile[1024];
  __shared__ uint64_t done;
  __shared__ uint32_t bases[3];
  const int t = threadIdx.x, warp = t / 32;
  if (t == 0) init(&done, 2);
  for (int i = t; i < 1024; i += 96) tile[i] = in[i];
  proxy_fence();
  if (warp == 0) allocate(&bases[0], 256);
  __syncthreads();
  const uint32_t base = BUG == 1 ? 0 : bases[0];
  if (warp == 0) allocate(&bases[1], 256);
  if (BUG == 2) {
    asm volatile(TC("relinquish_alloc_permit") ".sync.aligned;");
    __syncthreads();
    if (warp == 0) deallocate(base, 256), deallocate(bases[1], 256);
    return;
  }
  if (BUG == 3 && warp == 1) store_column(bases[1] + (32 << 16), 0);
  if (t == 0 || (BUG == 4 && t == 1)) multiply5(base, tile, 0);
  if (t == 0) commit_to(&done);
  if (BUG != 5) fence_before();
  __syncthreads(), fence_after();
  if (BUG == 10 && t == 2) out[64 + blockIdx.x].x = 1;
  if (t == (BUG == 9 ? 32 : 2)) multiply5(base, tile, 1), commit_to(&done);
  wait(&done, 0), fence_after();
  if (BUG == 10 && t == 64) out[64 + blockIdx.x].x = 2;
  __syncthreads();
  if (warp == 0) {
    const float4 v = out[blockIdx.x * 32 + t] = load_columns(base);
    store_column(base, BUG == 6 ? 0 : 2 * v.x);
    wait_loads();
    if (BUG != 7) deallocate(base, 256);
  } else if (warp == 1) {
    allocate(&bases[2], BUG == 8 ? 512 : 256);
    store_column(bases[2] + (32 << 16), 1);
    deallocate(bases[2], 256);
  }
  __syncthreads();
  if (warp == 0) deallocate(bases[1], 256);
}
