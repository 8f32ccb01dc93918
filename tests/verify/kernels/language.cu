// launch: --arch sm_80 --grid 1 --block 32 --arg {buffer:256,3,f64:0.5} --arg -2 --arg 1.5
// bugs: 1=out-of-bounds 2=out-of-bounds 3=trap 4=trap
#include <cassert>
#include <cstdio>
struct Job { double* out; int depth; double scale; };
struct Pair { float a; long long b; char c; };
__constant__ short primes[5] = {2, 3, 5, 7, 11};
__device__ const char* greeting = "hello";
__device__ __noinline__ int nested(int n) { return n ? n ^ 2 * nested(n - 1) : 0; }
__device__ __noinline__ Pair make(int n) { return {n * 0.5f, -(long long)n << 33, char(-n)}; }
__device__ __noinline__ void fill(int* cells, int n) { for (int i = 0; i < n; i++) cells[i] = i * i; }
__device__ int twice(int n) { return 2 * n; }
__device__ int negated(int n) { return -n; }
__device__ int (*const table[2])(int) = {twice, negated};

__global__ void everything(const __grid_constant__ Job job, signed char small, float real) {
  const int t = threadIdx.x;
  int cells[8];
  fill(cells, BUG == 1 ? 4000 : 8);
  assert(cells[t % 8] == t % 8 * (t % 8) && small == -2 && real == 1.5f);
  assert(nested(job.depth + t % 3) == 3 - t % 3);
  const Pair pair = make(t);
  assert(pair.a * 2 == t && pair.b >> 33 == -t && (signed char)pair.c == -t);
  assert(table[t % 2](t) == (t % 2 ? -t : 2 * t));
  int prime = primes[t % (BUG == 2 ? 32 : 5)];
  switch (t % 7) {
    case 0: prime += cells[1]; break;
    case 1: prime *= cells[2]; break;
    case 2: prime = nested(prime % 4); break;
    case 3: prime ^= 9; break;
    case 4: prime /= job.depth; break;
    case 5: if (BUG == 3) __trap();
  }
  assert(BUG != 4 || t != 17);
  if (t == 0) printf("%s %d %.2f\n", greeting, prime, job.scale);
  job.out[t] = prime * job.scale;
}
