// launch: --arch sm_90a --grid 2 --block 32 --arg buffer:256
// bugs: 1=data-race 2=data-race
#include <cooperative_groups.h>
__global__ __cluster_dims__(2) void histogram(int* out) {
  __shared__ int bins[32];
  auto cluster = cooperative_groups::this_cluster();
  bins[threadIdx.x] = 0;
  if (BUG != 1) cluster.sync();
  atomicAdd(cluster.map_shared_rank(bins, threadIdx.x % 2) + threadIdx.x / 2, 1);
  if (BUG != 2) cluster.sync();
  out[blockIdx.x * 32 + threadIdx.x] = bins[threadIdx.x];
}
