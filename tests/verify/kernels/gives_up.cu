// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:4 --arg buffer:8
// bugs: 1=data-race 2=data-race 3=data-race
// A wait with a limit, after which the thread must not go on as if it had been served.
#include "ptx.cuh"
__global__ void handoff(uint32_t* flag, int* data) {
  if (blockIdx.x == 0) {
    data[0] = 1;
    STORE("release.gpu", flag, 1);
    return;
  }
  const long long start = clock64();
  if (BUG == 1) for (int i = 0; i < 1000 && !LOAD("acquire.gpu", flag); i++) {}
  else if (BUG == 2) while (!LOAD("acquire.gpu", flag) && clock64() - start < 5000) {}
  else if (BUG == 3) while (clock64() - start < 5000) __nanosleep(1000);
  else for (unsigned pause = 8; !LOAD("acquire.gpu", flag); pause = min(2 * pause, 256)) __nanosleep(pause);
  data[1] = data[0];
}
