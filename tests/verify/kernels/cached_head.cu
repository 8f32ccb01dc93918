// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:16 --arg buffer:4 --arg buffer:4 --arg 3
// bugs: 1=data-race
// The reader remembers the counter, and polls only when it has caught up.
#include "ptx.cuh"
__global__ void stream(int* slots, uint32_t* head, int* out, int items) {
  uint32_t known = 0;
  for (uint32_t item = 0; item < items; item++) {
    if (blockIdx.x == 0) {
      slots[item] = 1;
      STORE("release.gpu", head, item + 1);
    } else {
      while (known + (BUG == 1 && item == 2) <= item) known = LOAD("acquire.gpu", head);
      *out += slots[item];
    }
  }
}
