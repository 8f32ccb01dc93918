// launch: --arch sm_80 --grid 2 --block 1 --arg buffer:4 --arg buffer:4 --arg buffer:4
// bugs: 1=data-race
#include <cuda/atomic>
__global__ void handoff(int* data, int* word, int* out) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(*word);
  if (blockIdx.x == 1) {
    *data = 42;
    flag.store(1, BUG == 1 ? cuda::memory_order_relaxed : cuda::memory_order_release);
    flag.notify_all();
  } else {
    flag.wait(0);
    *out = *data;
  }
}
