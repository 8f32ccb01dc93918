// A fault for `ptxgen lint` to find: the compiler takes the load out of the loop.
__device__ void wait_for(const unsigned* flag) {
  unsigned seen;
  do {
    asm("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(flag));
  } while (seen == 0);
}
