// launch: --arch sm_80 --grid 2 --block 2 --arg buffer:4
// bugs: 1=data-race
__global__ void maximum(float* best) {
  const float own = blockIdx.x * 2 + threadIdx.x;
  if (BUG == 1) {
    if (own > *best) *best = own;
    return;
  }
  int seen = 0, assumed;
  do {
    assumed = seen;
    seen = atomicCAS((int*)best, assumed, __float_as_int(fmaxf(own, __int_as_float(assumed))));
  } while (seen != assumed);
}
