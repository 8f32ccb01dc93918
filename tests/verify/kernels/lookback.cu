// launch: --arch sm_80 --grid 3 --block 32 --arg buffer:24 --arg buffer:12
// bugs: 1=trap
// A scan in one pass: each block sums its predecessors' words, back to one that holds a whole prefix.
#include <cassert>
#include <cstdint>
__global__ void scan(uint64_t* words, uint32_t* out) {
  if (threadIdx.x) return;
  volatile uint64_t* state = words;
  constexpr uint64_t own = 1ull << 32, whole = 2ull << 32;
  uint32_t sum = blockIdx.x + 1;
  if (blockIdx.x) state[blockIdx.x] = own | sum;
  for (int block = blockIdx.x - 1; block >= 0; block--) {
    uint64_t word;
    do word = state[block]; while (word < own);
    sum += uint32_t(word);
    if (word >= whole && BUG != 1) break;
  }
  state[blockIdx.x] = whole | sum;
  out[blockIdx.x] = sum;
  assert(sum == (blockIdx.x + 1) * (blockIdx.x + 2) / 2);
}
