// launch: --arch sm_80 --grid 1 --block 32 --arg buffer:128 --arg buffer:128
// bugs: 1=non-coherent-load 2=non-coherent-load
__global__ void update(int* data, int* out) {
  const int t = threadIdx.x;
  const int before = data[t];
  data[t] = before + 1;
  __syncthreads();
  out[t] = BUG == 1 ? __ldg(data + t) : BUG == 2 ? __ldg(data + (t ^ 1)) : __ldca(data + (t ^ 1));
}
