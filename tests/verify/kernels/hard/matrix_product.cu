// launch: --arch sm_80 --grid 1 --block 64 --arg buffer:1024 --arg buffer:2048
// bugs: 1
#include <mma.h>
using namespace nvcuda;
__global__ void square(const half* in, float* out) {
  __shared__ alignas(32) half tile[2][256];
  for (int i = threadIdx.x; i < 512; i += 64) tile[i / 256][i % 256] = in[i];
  if (BUG != 1) __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 0);
  wmma::load_matrix_sync(a, tile[0], 16);
  wmma::load_matrix_sync(b, tile[1], 16);
  wmma::mma_sync(c, a, b, c);
  wmma::store_matrix_sync(out + threadIdx.x / 32 * 256, c, 16, wmma::mem_row_major);
}
