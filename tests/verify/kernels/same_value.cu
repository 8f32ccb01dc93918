// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:64 --arg buffer:256
// bugs: 1=data-race 2=data-race 3=data-race
// Neighbouring bytes and half-words are separate cells.
#include <cstdint>
__global__ void bytes(uint8_t* marks, uint32_t* out) {
  __shared__ alignas(4) uint16_t halves[64];
  const int t = threadIdx.x;
  marks[t] = halves[t] = t;
  if (BUG == 1) out[t] = ((uint32_t*)halves)[t / 2];
  if (BUG == 2 && t == 5) atomicOr((uint32_t*)marks + 1, 0);
  __syncthreads();
  if (BUG == 3) ((uint8_t*)halves)[127 - 2 * t] = 0;
  out[t] += ((uint32_t*)halves)[t / 2] + marks[63 - t];
}
