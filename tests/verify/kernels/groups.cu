// launch: --arch sm_90a --grid 2 --block 64 --arg buffer:512 --arg buffer:512
// bugs: 1=data-race 2=copy-in-flight
#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
__global__ void rotate(int* data, int* out) {
  __shared__ alignas(16) int tile[64];
  const auto grid = cg::this_grid();
  const auto block = cg::this_thread_block();
  data[grid.thread_rank()] = cg::reduce(cg::tiled_partition<8>(block), 1, cg::plus<int>());
  if (BUG == 1) block.sync(); else grid.sync();
  cg::memcpy_async(block, tile, data + (blockIdx.x ^ 1) * 64, sizeof tile);
  if (BUG != 2) cg::wait(block);
  out[grid.thread_rank()] = tile[63 - threadIdx.x];
  grid.sync();
  assert(BUG || out[127 - grid.thread_rank()] == 8);
}
