// Three barriers between devices. Each rank has a row of signals, with a slot for each peer.
enum Barrier { COUNTS, SIGNALS, FLAGS };
enum Bug { NO_RELEASE = 1, DEVICE_SCOPE, WRONG_SLOT, NO_SYNC_BEFORE, NO_SYNC_AFTER, NO_ACQUIRE };
constexpr int MAX_RANKS = 8, RANK_THREADS = 64, COUNTS_AT = 32;
struct Peers { int *data[MAX_RANKS], *signals[MAX_RANKS]; };

#define STRONG(text, ...) [&] { int found; asm volatile(text : "=r"(found) : __VA_ARGS__ : "memory"); return found; }()
#define LOAD(how, from) STRONG("ld." how ".s32 %0, [%1];", "l"(from))
#define SWAP(how, at, old, value) (STRONG("atom." how ".cas.b32 %0, [%1], %2, %3;", "l"(at), "r"(old), "r"(value)) == old)
#define STORE(how, to, value) asm volatile("st." how ".s32 [%0], %1;" :: "l"(to), "r"(value) : "memory")

// Each rank adds to its own slots and subtracts from its peers', and a warp waits until none of its own is positive.
template <int bug> __device__ void count_arrivals(int* const* signals, int rank, int ranks) {
  const int peer = threadIdx.x;
  if (bug == DEVICE_SCOPE) __threadfence();
  else if (bug != NO_RELEASE) __threadfence_system();
  if (bug != NO_SYNC_BEFORE) __syncthreads();
  if (peer < ranks) {
    atomicAdd_system(signals[rank] + COUNTS_AT + peer, 1024);
    atomicSub_system(signals[peer] + COUNTS_AT + (bug == WRONG_SLOT ? peer : rank), 1024);
  }
  for (const auto start = clock64();;) {
    const int left = peer < ranks ? LOAD("volatile", signals[rank] + COUNTS_AT + peer) : 0;
    if (__all_sync(~0u, left <= 0)) break;
    if (clock64() - start > 100'000'000'000 && peer < ranks) printf("rank %d misses %d\n", rank, peer), __trap();
  }
  if (bug != NO_ACQUIRE) __threadfence_system();
}

// A signal is put by swapping 0 for 1, and taken by swapping it back.
template <int bug> __device__ void swap_signals(int* const* signals, int rank, int ranks) {
  if (bug != NO_SYNC_BEFORE) __syncthreads();
  if (const int peer = threadIdx.x; peer < ranks) {
    int *theirs = signals[peer] + (bug == WRONG_SLOT ? peer : rank), *ours = signals[rank] + peer;
    while (!(bug == NO_RELEASE ? SWAP("relaxed.sys", theirs, 0, 1) : SWAP("release.sys", theirs, 0, 1))) {}
    if (bug == DEVICE_SCOPE) while (!SWAP("acquire.gpu", ours, 1, 0)) {}
    else while (!(bug == NO_ACQUIRE ? SWAP("relaxed.sys", ours, 1, 0) : SWAP("acquire.sys", ours, 1, 0))) {}
  }
}

// Each rank stores the number of the barrier. Two sets of slots take turns, since a peer can be one barrier ahead.
template <int bug> __device__ void store_flags(int* const* signals, int rank, int ranks) {
  if (bug != NO_SYNC_BEFORE) __syncthreads();
  if (const int peer = threadIdx.x; peer < ranks) {
    const int number = ++signals[rank][2 * MAX_RANKS + peer], set = number % 2 * MAX_RANKS;
    int* theirs = signals[peer] + set + (bug == WRONG_SLOT ? peer : rank);
    if (bug == NO_RELEASE) STORE("volatile", theirs, number);
    else if (bug == DEVICE_SCOPE) STORE("release.gpu", theirs, number);
    else STORE("release.sys", theirs, number);
    if (bug == NO_ACQUIRE) while (LOAD("volatile", signals[rank] + set + peer) != number) {}
    else while (LOAD("acquire.sys", signals[rank] + set + peer) != number) {}
  }
}

template <Barrier kind, int bug> __device__ void meet(const Peers* peers, int rank, int ranks) {
  if constexpr (kind == COUNTS) count_arrivals<bug>(peers->signals, rank, ranks);
  else if constexpr (kind == SIGNALS) swap_signals<bug>(peers->signals, rank, ranks);
  else store_flags<bug>(peers->signals, rank, ranks);
  if (bug != NO_SYNC_AFTER) __syncthreads();
}

// Every rank ends up with the sum over all ranks, each element moved to the other warp.
template <Barrier kind, int bug> __device__ void all_reduce(const Peers* peers, int rank, int ranks) {
  peers->data[rank][threadIdx.x] += 1;
  meet<kind, bug>(peers, rank, ranks);
  int sum = 0;
#pragma unroll 1
  for (int peer = 0; peer < ranks; ++peer) sum += peers->data[peer][threadIdx.x ^ 32];
  meet<kind, bug>(peers, rank, ranks);
  peers->data[rank][threadIdx.x] = sum;
}
