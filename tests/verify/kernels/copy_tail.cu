// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:404 --arg buffer:512 --arg 404
// bugs: 1=data-race 2=out-of-bounds 3=out-of-bounds 4=copy-in-flight
#include <cassert>
#include "ptx.cuh"
__global__ void padded(char* in, uint4* out, int bytes) {
  __shared__ uint4 tile[32];
  const int t = threadIdx.x, left = max(0, min(16, bytes - t * 16));
  if (BUG == 1) tile[t].x = 1;
  if (BUG == 1) copy16(&tile[t ^ 1], in);
  const char* from = left ? in + t * 16 + (BUG == 2) * 4 : in;
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
               :: "r"(shared(tile + t)), "l"(from), "r"(BUG == 3 && left ? 16 : left) : "memory");
  if (BUG == 4 && left) in[t * 16] = 1;
  asm volatile("cp.async.wait_all;" ::: "memory");
  out[t] = tile[t];
  assert(left || tile[t].w == 0);
}
