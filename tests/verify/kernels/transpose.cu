// launch: --arch sm_80 --grid 2,2 --block 16,8 --smem 1088 --arg buffer:4096 --arg buffer:4096 --arg 32
// bugs: 1=out-of-bounds 2=data-race 3=data-race 4=misaligned-access
__global__ void transpose(const float* __restrict__ in, float* __restrict__ out, int n) {
  extern __shared__ float tile[];
  const int pitch = BUG == 1 ? 19 : BUG == 2 ? 15 : 17, x = threadIdx.x;
  for (int y = threadIdx.y; y < 16; y += 8) tile[y * pitch + x] = in[(blockIdx.y * 16 + y) * n + blockIdx.x * 16 + x];
  if (BUG == 3) __syncwarp(); else __syncthreads();
  for (int y = threadIdx.y; y < 16; y += 8) out[(blockIdx.x * 16 + y) * n + blockIdx.y * 16 + x] = tile[x * pitch + y];
  if (BUG == 4 && x == 0) asm volatile("{ .reg .b32 a, b; ld.volatile.global.v2.b32 {a, b}, [%0]; }" :: "l"(in + 1));
}
