// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:768 --arg buffer:256 --arg 3
// bugs: 1=deadlock 2=data-race
#include <cuda/barrier>
__global__ void total(const float* in, float* out, int tiles) {
  __shared__ alignas(16) float tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  const int t = threadIdx.x;
  if (t == 0) init(&bar, blockDim.x + (BUG == 1));
  __syncthreads();
  for (int i = 0; i < tiles; i++) {
    cuda::memcpy_async(tile + t, in + i * 64 + t, cuda::aligned_size_t<4>(4), bar);
    bar.arrive_and_wait();
    out[t] += tile[63 - t];
    if (BUG != 2) bar.wait(bar.arrive());
  }
}
