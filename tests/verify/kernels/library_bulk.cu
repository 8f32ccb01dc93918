// launch: --arch sm_90a --grid 1 --block 64 --arg buffer:512 --arg 2
// bugs: 1=unfenced-bulk-copy
#include <cuda/barrier>
#include <cuda/ptx>
namespace ptx = cuda::ptx;
__global__ void add_one(int* data, int tiles) {
  __shared__ alignas(16) int tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> bar;
  if (threadIdx.x == 0) init(&bar, blockDim.x), ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  for (int i = 0; i < tiles; i++) {
    if (threadIdx.x == 0) cuda::memcpy_async(tile, data + i * 64, cuda::aligned_size_t<16>(sizeof tile), bar);
    bar.wait(bar.arrive());
    tile[threadIdx.x] += 1;
    if (BUG != 1) ptx::fence_proxy_async(ptx::space_shared);
    __syncthreads();
    if (threadIdx.x == 0) {
      ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, data + i * 64, tile, sizeof tile);
      ptx::cp_async_bulk_commit_group();
      ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
  }
}
