// launch: --arch sm_100a --grid 1 --block 64 --arg buffer:256 --arg 256
// bugs: 1=data-race 2=uninitialized-read 3=invalid-copy 4=out-of-bounds
#include "ptx.cuh"
__global__ void clear(uint32_t* out, uint64_t bytes) {
  __shared__ alignas(8) uint32_t tile[64];
  bytes -= BUG == 2 ? 8 : BUG == 3 ? 4 : 0;
#if __CUDA_ARCH__ < 1000
  tile[threadIdx.x] = 0;
#else
  if (threadIdx.x == 0) asm volatile("st.bulk [%0], %1, 0;" :: "l"(BUG == 4 ? out : tile), "l"(bytes) : "memory");
#endif
  if (BUG != 1) __syncthreads();
  out[threadIdx.x] = tile[threadIdx.x];
}
