// A kernel with a fault for `ptxgen verify` to find. -D ARRIVALS=128 mends it.
#ifndef ARRIVALS
#define ARRIVALS 256
#endif

__global__ void reverse(int* out) {
  __shared__ int tile[128];
  __shared__ unsigned long long full;
  const unsigned barrier = static_cast<unsigned>(__cvta_generic_to_shared(&full));
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(barrier), "n"(ARRIVALS) : "memory");
  }
  __syncthreads();

  if (threadIdx.x < 128) {
    tile[threadIdx.x] = threadIdx.x;
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(barrier) : "memory");
    return;
  }
  unsigned done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(barrier) : "memory");
  } while (!done);
  out[threadIdx.x - 128] = tile[255 - threadIdx.x];
}
