// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:8 --arg buffer:4 --max-steps 60000
// bugs: 1 2
// After its time-out, a wait must not go on as if it had been served, whatever else it does first.
#include "../ptx.cuh"
__global__ void handoff(uint32_t* flags, int* data) {
  if (blockIdx.x == 0) {
    *data = 1;
    STORE("release.gpu", flags, 1);
    return;
  }
  for (int spins = 0; !LOAD("acquire.gpu", flags);)
    if (++spins == 1000000 && (BUG != 2 || !LOAD("relaxed.gpu", flags))) {
      flags[1] = 1;
      if (BUG) break;
      return;
    }
  *data = 2;
}
