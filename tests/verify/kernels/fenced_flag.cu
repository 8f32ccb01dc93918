// launch: --arch sm_80 --grid 2 --block 32 --arg buffer:128 --arg buffer:4 --arg buffer:128
// bugs: 1=data-race 2=data-race 3=data-race 4=data-race 5=data-race
__global__ void handoff(int* data, int* flag, int* out) {
  const int t = threadIdx.x;
  if (blockIdx.x == 1) {
    data[t] = t + 1;
    if (BUG == 1) __threadfence_block(); else if (BUG != 2) __threadfence();
    if (BUG != 5) __syncwarp();
    if (t == 0) atomicExch(flag, 1);
    if (BUG == 2) __threadfence();
  } else {
    if (BUG == 3) __threadfence();
    while (*(volatile int*)flag == 0) __nanosleep(20);
    if (BUG != 3 && BUG != 4) __threadfence();
    out[t] = data[31 - t];
  }
}
