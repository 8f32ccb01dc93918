// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:8 --arg buffer:4
// bugs: 1=stale-read 2=stale-read
// Data that is volatile too still needs the fences.
__global__ void handoff(volatile int* box, int* out) {
  if (blockIdx.x == 0) {
    box[0] = 42;
    if (BUG != 1) __threadfence();
    box[1] = 1;
  } else {
    while (!box[1]) {}
    if (BUG != 2) __threadfence();
    *out = box[0];
  }
}
