// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:512
// bugs: 1=data-race
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
__global__ void scan(int* data) {
  using Scan = cub::BlockScan<int, 64, cub::BLOCK_SCAN_WARP_SCANS>;
  using Reduce = cub::BlockReduce<int, 64>;
  __shared__ union { Scan::TempStorage scan; Reduce::TempStorage reduce; } scratch;
  int value;
  Scan(scratch.scan).InclusiveSum(1, value);
  if (BUG != 1) __syncthreads();
  Scan(scratch.scan).ExclusiveSum(value, value);
  __syncthreads();
  const int total = Reduce(scratch.reduce).Sum(value);
  data[threadIdx.x] = threadIdx.x ? value : total;
}
