// launch: --grid 1 --block 384
// bugs: 1=deadlock 2=deadlock
// In both faults, arrivals run ahead of the thread that waits.
__device__ __forceinline__ unsigned long long arrive(unsigned bar) {
  unsigned long long token;
  asm volatile("mbarrier.arrive.shared::cta.b64 %0, [%1];" : "=l"(token) : "r"(bar) : "memory");
  return token;
}
__device__ __forceinline__ void wait_token(unsigned bar, unsigned long long token) {
  asm volatile("{\n.reg .pred p;\nAGAIN:\nmbarrier.try_wait.shared::cta.b64 p, [%0], %1;\n@!p bra AGAIN;\n}" :: "r"(bar), "l"(token) : "memory");
}
__device__ __forceinline__ void wait_parity(unsigned bar, unsigned parity) {
  asm volatile("{\n.reg .pred p;\nAGAIN:\nmbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra AGAIN;\n}" :: "r"(bar), "r"(parity) : "memory");
}
extern "C" __global__ void k() {
  __shared__ unsigned long long cell;
  const unsigned bar = __cvta_generic_to_shared(&cell), group = threadIdx.x / 128, t = threadIdx.x % 128;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(bar), "r"(BUG == 1 ? 2 : 3) : "memory");
  __syncthreads();
  if (BUG == 1) {
    if (group == 0 && t == 0) { wait_parity(bar, 0); wait_parity(bar, 1); }
    if (group != 0 && t == 0) arrive(bar);
    if (group != 0 && t < 2) arrive(bar);
  } else if (t == 0) {
    for (int round = 0; round < 2; round++) {
      const unsigned long long token = arrive(bar);
      if (group == 0 || BUG != 2) wait_token(bar, token);
    }
  }
}
