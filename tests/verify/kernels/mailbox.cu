// launch: --arch sm_80 --grid 2 --block 64 --arg buffer:256 --arg buffer:4 --arg buffer:256
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race 5=data-race 6=data-race 7=non-coherent-load 8=deadlock
#include "ptx.cuh"
__global__ void handoff(uint32_t* data, uint32_t* flag, uint32_t* out) {
  const int t = threadIdx.x;
  if (blockIdx.x == 0) {
    data[t] = t + 1;
    if (BUG != 1) __syncthreads();
    if (t != 0 || BUG == 8) return;
    if (BUG == 2) STORE("relaxed.gpu", flag, 1);
    else if (BUG == 3) STORE("release.cta", flag, 1);
    else STORE("release.gpu", flag, 1);
  } else {
    if (t == 0)
      while (!(BUG == 4 ? LOAD("relaxed.gpu", flag) : BUG == 5 ? LOAD("acquire.cta", flag) : LOAD("acquire.sys", flag))) {}
    if (BUG != 6) __syncthreads();
    out[t] = BUG == 7 ? __ldg(data + t) : data[t];
  }
}
