// launch: --arch sm_90a --grid 3 --block 1 --arg buffer:8 --arg buffer:8
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race
// Data is handed on through a block in the middle.
#include "ptx.cuh"
__global__ void chain(uint32_t* flags, int* data) {
  if (blockIdx.x == 2) {
    data[0] = 1;
    if (BUG == 4) { STORE("release.gpu", flags + 1, 0); STORE("relaxed.gpu", flags, 1); }
    else STORE("release.gpu", flags, 1);
  } else if (blockIdx.x == 1) {
    while (!LOAD("relaxed.gpu", flags)) {}
    if (BUG == 2) __threadfence_block(); else if (BUG == 3) proxy_fence(); else if (BUG != 1) __threadfence();
    STORE("relaxed.gpu", flags + 1, 1);
  } else {
    while (!LOAD("acquire.gpu", flags + 1)) {}
    data[1] = data[0];
  }
}
