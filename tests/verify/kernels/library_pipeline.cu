// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:1024 --arg buffer:256 --arg 4
// bugs: 1=data-race
#include <cooperative_groups.h>
#include <cuda/pipeline>
__global__ void total(const float* in, float* out, int tiles) {
  __shared__ alignas(16) float stage[2][64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cooperative_groups::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  for (int used = 0, fetched = 0; used < tiles; used++) {
    for (; fetched < tiles && fetched < used + 2; fetched++) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, stage[fetched % 2], in + fetched * 64, 256, pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    if (BUG == 1) pipe.consumer_release();
    out[threadIdx.x] += stage[used % 2][63 - threadIdx.x];
    if (BUG != 1) pipe.consumer_release();
  }
}
