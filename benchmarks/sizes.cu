// Kernels for benchmarks/verify.py to run at several sizes.

// The textbook product of two n x n matrices, in blocks of 16 x 16 threads.
extern "C" __global__ void matmul(const float* a, const float* b, float* c, int n) {
  __shared__ float tile_a[16][16], tile_b[16][16];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 16) {
    tile_a[y][x] = a[row * n + k + x];
    tile_b[y][x] = b[(k + y) * n + column];
    __syncthreads();
    for (int i = 0; i < 16; ++i) sum += tile_a[y][i] * tile_b[i][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

__device__ int block_sum(int value) {
  __shared__ int sums[128];
  sums[threadIdx.x] = value;
  for (int half = 64; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
  }
  __syncthreads();
  return sums[0];
}

// Each block of 128 threads adds its sum to one counter.
extern "C" __global__ void reduce(int* data, int* counter) {
  const int sum = block_sum(data[blockIdx.x * 128 + threadIdx.x] + 1);
  if (threadIdx.x == 0) atomicAdd(counter, sum);
}

// Each block waits until all have added to the counter, and then reads what its neighbour wrote.
extern "C" __global__ void grid_barrier(int* data, int* counter) {
  data[blockIdx.x * 128 + threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(counter, 1);
    while (*(volatile int*)counter < gridDim.x) {}
    __threadfence();
  }
  __syncthreads();
  if (block_sum(data[(blockIdx.x + 1) % gridDim.x * 128 + threadIdx.x]) != 128) __trap();
}

// The last block to finish adds up the sums of all.
extern "C" __global__ void last_block(int* data, int* counter) {
  __shared__ bool is_last;
  const int sum = block_sum(data[blockIdx.x * 128 + threadIdx.x] + 1);
  if (threadIdx.x == 0) {
    data[blockIdx.x * 128] = sum;
    __threadfence();
    is_last = atomicAdd(counter, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  int total = 0;
  for (int block = threadIdx.x; block < gridDim.x; block += 128) total += data[block * 128];
  total = block_sum(total);
  if (threadIdx.x == 0) data[1] = total;
}

// Every thread appends its number to one list.
extern "C" __global__ void append(int* data, int* counter) {
  data[atomicAdd(counter, 1)] = blockIdx.x * 128 + threadIdx.x;
}

// Blocks take tiles from a counter until none is left. There are two tiles for each block.
extern "C" __global__ void tiles(int* data, int* counter) {
  __shared__ int tile;
  while (true) {
    if (threadIdx.x == 0) tile = atomicAdd(counter, 1);
    __syncthreads();
    const int taken = tile;
    __syncthreads();
    if (taken >= 2 * gridDim.x) return;
    if (threadIdx.x < 64) data[taken * 64 + threadIdx.x] += 1;
  }
}

// Each block adds its sum to a total under one spin lock.
extern "C" __global__ void lock(int* data, int* counter) {
  const int sum = block_sum(threadIdx.x);
  if (threadIdx.x) return;
  while (atomicCAS(counter, 0, 1)) {}
  __threadfence();
  *data += sum;
  __threadfence();
  atomicExch(counter, 0);
}

__device__ void signal(int* flag, int count) {
  asm volatile("st.release.gpu.u32 [%0], %1;" :: "l"(flag), "r"(count) : "memory");
}

__device__ void await(const int* flag, int count) {
  int seen;
  do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(flag) : "memory");
  while (seen < count);
}

// A ring of blocks of 32 threads. In each round a block sends through one of two slots, once that is free.
extern "C" __global__ void flag_ring(int* data, int* flags, int rounds) {
  const int b = blockIdx.x, t = threadIdx.x, next = (b + 1) % gridDim.x;
  int *sent = flags, *received = flags + gridDim.x, value = t;
  for (int round = 1; round <= rounds; ++round) {
    if (t == 0) await(received + next, round - 2);
    __syncthreads();
    data[(2 * next + round % 2) * 32 + t] = value;
    __syncthreads();
    if (t == 0) signal(sent + next, round), await(sent + b, round);
    __syncthreads();
    value += data[(2 * b + round % 2) * 32 + t];
    __syncthreads();
    if (t == 0) signal(received + b, round);
  }
}
