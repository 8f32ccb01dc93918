// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:8 --arg buffer:8
// bugs: 1
// A wait that now and then looks at a word which the host may set.
#include "../ptx.cuh"
__global__ void handoff(uint32_t* flags, int* data) {
  if (blockIdx.x == 1) {
    data[0] = 1;
    if (BUG != 1) STORE("release.sys", flags, 1);
    return;
  }
  for (int spins = 0; !LOAD("acquire.sys", flags);)
    if (++spins == 10000) {
      if (LOAD("volatile", flags + 1)) return;
      spins = 0;
    }
  data[1] = data[0];
}
