#include "flags.cuh"

// Block 0 hands a value to block 1.
__global__ void handoff(int* data, unsigned* ready, int* result) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0) {
    *data = 42;
    flags::st_release_gpu_global(ready, 1u);
  } else {
    while (flags::ld_acquire_gpu_global(ready) == 0) {}
    *result = *data;
  }
}
