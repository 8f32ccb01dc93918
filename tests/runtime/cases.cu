// Many small programs in one, so that it is built once. The arguments are a case's name, and its bug or 0.
// `// finds: NAME BUG RULE` marks the line at which that bug is reported.
#include <cooperative_groups.h>
#include <cuda.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <cstring>

#include "ranks.cuh"

#define CHECK(condition) \
  if (!(condition)) printf("line %d is wrong\n", __LINE__), exit(7)

constexpr int N = 32, BYTES = N * sizeof(int);
int bug;
__constant__ int step;
__device__ int counter = 5;
__managed__ int shared_total = 3;

__global__ void fill(int* to, int value) {
  to[threadIdx.x] = value + step;  // finds: freed 1 use-after-free; freed 4 use-after-free; peers 1 unmapped-peer; across 3 unmapped-peer; bounds 1 out-of-bounds; \
      constants 1 stream-race
}

__global__ void add(int* to, const int* from) {
  to[threadIdx.x] = from[threadIdx.x] + 1;  // finds: streams 1 stream-race; streams 2 stream-race; graph 1 stream-race; \
      unwritten 1 uninitialized-read; unwritten 2 uninitialized-read; repeats 1 uninitialized-read; repeats 2 stream-race
}

__global__ void count(int* total) { atomicAdd(total, 1); }
__global__ void bump() { shared_total += ++counter; }

__global__ void speak(int limit) {
  printf("thread %d\n", threadIdx.x);
  assert(threadIdx.x < limit);  // finds: printing 1 trap
}

__global__ void say(const char* text) { printf("%s\n", text); }

struct Padded { float weight; char label; };
__global__ void label(Padded* to) { to->weight = 1, to->label = 2; }
struct alignas(16) Spacious { Padded first; };
template <class T> __global__ void move(T* to, T* from) { *to = *from; }

__global__ void append(int* list, int* length) { list[atomicAdd(length, 1)] = threadIdx.x; }

__global__ void together(int* data) {
  data[blockIdx.x] = 1;
  cooperative_groups::this_grid().sync();
  data[2 + blockIdx.x] = data[1 - blockIdx.x];
}

__global__ void in_cluster(int* to) { to[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }

__global__ void chained(int* to, const int* from, bool triggers_first, bool waits) {
  if (triggers_first) asm volatile("griddepcontrol.launch_dependents;");
  if (waits && threadIdx.x == 0) asm volatile("griddepcontrol.wait;" ::: "memory");
  __syncthreads();
  to[threadIdx.x] = from[threadIdx.x] + 1;  // finds: dependent 1 dependent-launch-race; dependent 2 dependent-launch-race
}

// Each side writes into the other's mailbox, and waits for its own.
__global__ void exchange(int* mine, int* theirs, int round, int bug) {
  theirs[2 * round] = round;
  if (bug == 1) __threadfence();
  else __threadfence_system();
  *(volatile int*)theirs = round;
  while (*(volatile int*)mine < round) {}  // finds: mutual 2 deadlock
  __threadfence_system();
  mine[16 + round] = mine[2 * round];  // finds: mutual 1 data-race
}

template <Barrier kind, int bug> __global__ void reduce_over(const Peers* peers, int rank, int ranks) {
  all_reduce<kind, bug>(peers, rank, ranks);
}

__global__ void hand_over(volatile int* flag, int* data, bool writes, int bug) {
  if (writes) data[0] = 1, __threadfence(), *flag = 1;
  while (!*flag) {}
  if (bug != 1) __threadfence();
  if (!writes) data[1] = data[0];  // finds: unawaited 1 data-race
}

__global__ void draw(int* counter, int* out, int lucky) {
  if (atomicAdd(counter, 1) == lucky) out[lucky] = 1;
}

int* buffer() {
  int* made;
  CHECK(cudaMalloc(&made, BYTES) == cudaSuccess);
  return made;
}

cudaStream_t stream(unsigned flags = cudaStreamDefault) {
  cudaStream_t made;
  cudaStreamCreateWithFlags(&made, flags);
  return made;
}

void join(cudaStream_t from, cudaStream_t to) {
  cudaEvent_t event;
  cudaEventCreate(&event), cudaEventRecord(event, from), cudaStreamWaitEvent(to, event), cudaEventDestroy(event);
}

int fetch(const int* from) {
  int value;
  CHECK(cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost) == cudaSuccess);
  return value;
}

template <class... Parameters, class... Arguments>
void launch(cudaLaunchAttribute attribute, int blocks, int threads, void (*kernel)(Parameters...), Arguments... arguments) {
  const cudaLaunchConfig_t config{blocks, threads, 0, 0, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, kernel, arguments...) == cudaSuccess);
}

void streams() {
  int *a = buffer(), *b = buffer();
  const auto one = stream(), two = stream(), loose = stream(cudaStreamNonBlocking);
  fill<<<1, N, 0, one>>>(a, 1);
  if (bug != 1) join(one, two);
  add<<<1, N, 0, two>>>(b, a);
  fill<<<1, N>>>(a, 5);
  add<<<1, N, 0, bug == 2 ? loose : one>>>(buffer(), a);
  cudaMemsetAsync(a, 0, BYTES, bug == 3 ? two : one);  // finds: streams 3 stream-race
  cudaDeviceSynchronize();
  count<<<1, N, 0, one>>>(a), count<<<1, N, 0, two>>>(a);
  CHECK(fetch(a) == 2 * N && fetch(b) == 2);
}

void graph() {
  int *a = buffer(), *b = buffer();
  const auto one = stream(), two = stream();
  cudaGraph_t captured;
  cudaGraphExec_t ready;
  cudaMemset(b, 0, BYTES);
  cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
  if (bug == 1) join(one, two);
  add<<<1, N, 0, one>>>(a, b);
  if (bug != 1) join(one, two);
  add<<<1, N, 0, two>>>(bug == 1 ? buffer() : b, a);
  if (bug != 2) join(two, one);
  cudaStreamEndCapture(one, &captured);  // finds: graph 2 failed-call
  cudaGraphInstantiate(&ready, captured);
  for (int i = 0; i < 3 && captured; ++i) cudaGraphLaunch(ready, one);
  if (bug == 4) cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal), fill<<<1, N, 0, one>>>(a, 1);
  while (bug == 3) cudaGraphLaunch(ready, one);
  CHECK(bug || fetch(b) == 6);
}

void dependent() {
  int *a = buffer(), *b = buffer(), *c = buffer();
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  fill<<<1, N>>>(a, 1);
  launch(early, 1, N, chained, b, a, bug == 2, bug != 1);
  launch(early, 1, N, chained, c, a, false, false);  // `fill` has ended, unless the second kernel triggers first
  CHECK(fetch(c) == 2);
}

void managed() {
  int* data;
  cudaMallocManaged(&data, 3 * BYTES);
  for (int i = 0; i < N; ++i) data[i] = data[2 * N + i] = 0;
  add<<<1, N>>>(data + N, data);
  CHECK(data[2 * N] == 0);  // on the same page, but no kernel's
  if (bug == 1) printf("%d\n", data[N]);  // finds: managed 1 host-race
  if (bug == 2) data[0] = 9;
  cudaDeviceSynchronize();  // finds: managed 2 host-race
  CHECK(data[N] == 1);
  bump<<<1, 1>>>(), cudaDeviceSynchronize();
  CHECK(shared_total == 9);
  const auto one = stream();
  fill<<<1, N>>>(data, 4);
  cudaMemPrefetchAsync(data, BYTES, {cudaMemLocationTypeHost}, 0, one), cudaStreamSynchronize(one);
  CHECK(*data == 4);
  cudaFree(data);
}

void pinned() {
  int *host, *a = buffer(), registered[N] = {4};
  const auto one = stream();
  cudaMallocHost(&host, BYTES);
  memset(host, 0, BYTES);
  cudaMemcpyAsync(a, host, BYTES, cudaMemcpyHostToDevice, one);
  if (bug == 1) host[1] = 1;
  add<<<1, N, 0, one>>>(a, a);  // finds: pinned 1 host-race
  cudaMemcpyAsync(host, a, BYTES, cudaMemcpyDeviceToHost, one);
  cudaLaunchHostFunc(one, [](void* words) { ++*(int*)words; }, host);
  if (bug != 2) cudaStreamSynchronize(one);
  CHECK(host[0] == 2);  // finds: pinned 2 host-race
  cudaHostRegister(registered, BYTES, 0);
  add<<<1, N>>>(a, registered);
  CHECK(fetch(a) == 5 && cudaHostUnregister(registered) == cudaSuccess && cudaFreeHost(host) == cudaSuccess);
}

void unwritten() {
  int *a = buffer(), *b = buffer(), *fresh;
  cudaMemset(a, 0, bug == 1 ? BYTES - 4 : BYTES);
  cudaMemcpy(b, a, BYTES, cudaMemcpyDeviceToDevice);
  cudaMallocManaged(&fresh, BYTES);
  const auto padded = (Padded*)buffer();
  label<<<1, 1>>>(padded), move<<<1, 1>>>(padded + 1, padded);
  move<<<1, 1>>>((Spacious*)padded + 1, (Spacious*)padded);
  add<<<1, N>>>(a, bug == 2 ? fresh : b);
}

void bounds() {
  int *a = buffer(), host[2 * N];
  fill<<<1, N + (bug == 1)>>>(a, 1);
  cudaMemcpy(host, a, BYTES + (bug == 2), cudaMemcpyDeviceToHost);  // finds: bounds 2 out-of-bounds
  cudaMemcpy2D(host, 16, a, 8, 4, 2, cudaMemcpyDeviceToHost);
  CHECK(host[4] == 1);
}

void freed() {
  int *a = buffer(), *pooled;
  const auto one = stream(), two = stream();
  if (bug == 1) cudaFree(a);
  if (bug == 4) cudaDeviceReset();
  fill<<<1, N>>>(a, 1);
  cudaFree(a);
  if (bug == 2) cudaFree(a);  // finds: freed 2 use-after-free
  cudaMallocAsync(&pooled, BYTES, one);
  fill<<<1, N, 0, one>>>(pooled, 1);
  cudaFreeAsync(pooled, bug == 3 ? two : one);  // finds: freed 3 use-after-free
}

void repeats() {
  int *a = buffer(), *b = buffer();
  const auto one = stream();
  for (int value : {1, 7}) {
    fill<<<1, N>>>(a, value);
    for (int i = 0; i < 20; ++i) add<<<1, N>>>(b, a);
    CHECK(fetch(b) == value + 1);
  }
  if (bug == 1) cudaMemcpy(a, buffer(), BYTES, cudaMemcpyDeviceToDevice);
  if (bug == 2) fill<<<1, N, 0, stream()>>>(a, 7);
  cudaMemsetAsync(b, 0, BYTES, one);
  add<<<1, N, 0, one>>>(b, a);
  CHECK(fetch(b) == 8);
}

void peers() {
  int* a = buffer();
  const int three = 3;
  cudaMemcpyToSymbol(step, &three, sizeof three);
  cudaSetDevice(1);
  if (bug != 1) cudaDeviceEnablePeerAccess(0, 0);
  fill<<<1, N>>>(a, 1);
  if (bug != 2) cudaDeviceSynchronize();
  cudaSetDevice(0);
  int value;
  cudaMemcpy(&value, a, sizeof value, cudaMemcpyDeviceToHost);  // finds: peers 2 stream-race
  CHECK(value == 1);  // each device has its own `step`
}

void across() {
  int *a = buffer(), *pooled, *host;
  cudaEvent_t of_first;
  cudaMemPool_t pool;
  const cudaMemAccessDesc second{{cudaMemLocationTypeDevice, 1}, cudaMemAccessFlagsProtReadWrite};
  cudaEventCreate(&of_first), cudaMallocHost(&host, BYTES), cudaMallocAsync(&pooled, BYTES, 0);
  cudaDeviceGetDefaultMemPool(&pool, 0);
  fill<<<1, N>>>(a, 1), fill<<<1, N>>>(host, 1);
  cudaSetDevice(1), cudaDeviceEnablePeerAccess(0, 0);
  int* b = buffer();
  if (bug == 1) cudaEventRecord(of_first);  // finds: across 1 failed-call
  if (bug == 2) cudaMemcpyPeer(b, 1, a, 0, BYTES);
  else cudaMemcpy(b, a, BYTES, cudaMemcpyDefault);
  if (bug == 2) printf("%d\n", *host);  // finds: across 2 host-race
  if (bug != 3) cudaMemPoolSetAccess(pool, &second, 1);
  fill<<<1, N>>>(pooled, 1);
  cudaSetDevice(0);
  fill<<<1, N, 0, stream(cudaStreamNonBlocking)>>>(a, 2);
  cudaSetDevice(1);
  CHECK(fetch(b) == 1);
}

void tickets() {
  int *list = buffer(), *length = buffer();
  cudaMemset(length, 0, BYTES);
  append<<<2, 8, 0, stream()>>>(list, length);
  fill<<<1, 1, 0, stream()>>>(bug ? list + N - 1 : buffer(), 1);
}

void polling() {
  int* host;
  cudaMallocHost(&host, BYTES);
  fill<<<1, N>>>(host, 1);
  while (cudaStreamQuery(0) == cudaErrorNotReady && bug != 1) {}
  CHECK(*host == 1 && !cudaGetLastError() && !cudaStreamQuery(0));  // finds: polling 1 host-race
  if (bug == 2) cudaDeviceReset(), printf("%d\n", *host);  // finds: polling 2 host-crash
}

void constants() {
  int* a = buffer();
  for (int value : {1, 2}) {
    cudaMemcpyToSymbolAsync(step, &value, sizeof value, 0, cudaMemcpyHostToDevice, bug ? stream(cudaStreamNonBlocking) : 0);
    fill<<<1, N>>>(a, 1);
    CHECK(fetch(a) == 1 + value);
  }
}

void mutual() {
  int* boxes[2];
  for (int device : {0, 1}) {
    cudaSetDevice(device), cudaDeviceEnablePeerAccess(1 - device, 0);
    cudaMemset(boxes[device] = buffer(), 0, BYTES), cudaDeviceSynchronize();
  }
  for (int round : {1, 2})
    for (int device : {0, 1}) {
      cudaSetDevice(device);
      exchange<<<1, 1>>>(boxes[device], boxes[1 - device], round, bug);
      if (bug == 2) cudaDeviceSynchronize();
    }
  for (int device : {0, 1}) cudaSetDevice(device), cudaDeviceSynchronize();
  CHECK(fetch(boxes[0] + 18) == 2 && fetch(boxes[1] + 17) == 1);
}

void barriers() {
  const auto signalled = bug ? reduce_over<SIGNALS, DEVICE_SCOPE> : reduce_over<SIGNALS, 0>;
  Peers *peers, all;
  int ranks;
  cudaGetDeviceCount(&ranks), cudaMalloc(&peers, sizeof all);
  for (int rank = 0; rank < ranks; ++rank) {
    cudaSetDevice(rank);
    for (int peer = 0; peer < ranks; ++peer)
      if (peer != rank) cudaDeviceEnablePeerAccess(peer, 0);
    for (int** made : {all.data + rank, all.signals + rank}) cudaMalloc(made, 256), cudaMemset(*made, 0, 256);
    cudaDeviceSynchronize();
  }
  cudaMemcpy(peers, &all, sizeof all, cudaMemcpyHostToDevice), cudaDeviceSynchronize();
  for (auto kernel : {signalled, signalled, reduce_over<COUNTS, 0>})
    for (int rank = 0; rank < ranks; ++rank) cudaSetDevice(rank), kernel<<<1, RANK_THREADS>>>(peers, rank, ranks);
  CHECK(fetch(all.data[ranks - 1]) == ((ranks + 1) * ranks + 1) * ranks);
}

// The reader runs after the writer here, but need not. The program ends without waiting for either.
void unawaited() {
  int *flag = buffer(), *data;
  cudaMallocManaged(&data, BYTES), cudaMemset(flag, 0, BYTES), cudaDeviceSynchronize();
  hand_over<<<1, 1, 0, stream()>>>(flag, data, true, bug), hand_over<<<1, 1, 0, stream()>>>(flag, data, false, bug);
}

// In the order of their launches, neither kernel writes the managed memory.
void unlucky() {
  int *counter = buffer(), *data;
  cudaMallocManaged(&data, BYTES), cudaMemset(counter, 0, BYTES), data[0] = 0, cudaDeviceSynchronize();
  draw<<<1, 1, 0, stream()>>>(counter, data, 1), draw<<<1, 1, 0, stream()>>>(counter, data, 0);
  if (!bug) cudaDeviceSynchronize();
  CHECK(data[0] < 2);  // finds: unlucky 1 host-race
  cudaDeviceSynchronize();
}

void launches() {
  int* a = buffer();
  void* arguments[] = {&a};
  cudaLaunchCooperativeKernel((void*)together, bug == 1 ? 100000 : 2, 1, arguments);  // finds: launches 1 failed-call
  CHECK(bug || fetch(a + 3) == 1);
  cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {2, 1, 1};
  launch(cluster, 4, 1, in_cluster, a);
  CHECK(fetch(a + 2) == 0 && fetch(a + 3) == 1);
  if (bug != 2) cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
  fill<<<1, N, 100000>>>(a, 1);  // finds: launches 2 failed-call
  if (bug == 4) arguments[0] = a, cudaLaunchKernel((void*)count, 1, 1, arguments);  // finds: launches 4 failed-call
  if (bug == 3) fill<<<1, 2048>>>(a, 1);  // finds: launches 3 failed-call
  CHECK(bug != 3 || (cudaPeekAtLastError() == cudaErrorInvalidConfiguration && cudaGetLastError() && !cudaGetLastError()));
}

void queries() {
  cudaDeviceProp card;
  cudaFuncAttributes kernel;
  cudaPointerAttributes pointer;
  int value, *a = buffer();
  cudaGetDeviceProperties(&card, 0), cudaFuncGetAttributes(&kernel, fill), cudaPointerGetAttributes(&pointer, a + 1);
  CHECK(card.major == 9 && card.multiProcessorCount == 132 && card.sharedMemPerBlockOptin == 227 << 10);
  CHECK(card.maxThreadsDim[2] == 64 && card.cooperativeLaunch && card.clusterLaunch && card.name[0]);
  CHECK(kernel.numRegs > 0 && kernel.maxThreadsPerBlock == 1024 && kernel.ptxVersion == 90);
  CHECK(pointer.type == cudaMemoryTypeDevice);
  CHECK(!cudaDeviceGetAttribute(&value, cudaDevAttrMaxThreadsPerMultiProcessor, 0) && value == 2048);
  CHECK(!cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, fill, 256, 40000) && value == 5);
  CHECK(cudaSetDevice(9) == cudaErrorInvalidDevice && cudaMalloc(&a, 1ull << 50) == cudaErrorMemoryAllocation);
  CHECK(!strcmp(cudaGetErrorString(cudaGetLastError()), "out of memory"));
  CHECK(!strcmp(cudaGetErrorName(cudaErrorInvalidValue), "cudaErrorInvalidValue"));
  bump<<<1, 1>>>(), cudaMemcpyFromSymbol(&value, counter, sizeof value);
  CHECK(value == 6);
  decltype(&cuTensorMapEncodeTiled) encode;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, cudaEnableDefault, nullptr);
  CUtensorMap map;
  const cuuint64_t size = N;
  const cuuint32_t box = bug ? 3 : 4, one = 1;
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, a, &size, &size, &box, &one, {}, {}, {}, {});  // finds: queries 1 failed-call
  CHECK(bug || cuTensorMapReplaceAddress(&map, buffer()) == CUDA_SUCCESS);
}

void suggestion() {
  int grid, block, sms;
  cudaOccupancyMaxPotentialBlockSize(&grid, &block, fill);
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  CHECK(sms == 132 && grid * block == 2 * 2048);
  fill<<<1, N>>>(buffer(), 1);
}

void printing() {
  speak<<<1, 2>>>(2 - bug);
  puts("launched"), cudaDeviceSynchronize(), puts("ended");
  char* text = (char*)buffer();
  for (auto word : {"one", "two"}) cudaMemcpy(text, word, 4, cudaMemcpyHostToDevice), say<<<1, 1>>>(text);
}

extern "C" int cublasCreate_v2(void**);

void ending() {
  int* a = buffer();
  fill<<<1, N>>>(a, 1);
  if (bug == 1) printf("%d\n", *a);  // finds: ending 1 host-crash
  if (bug == 2) printf("%d\n", fork());
  for (volatile int forever = bug == 2; forever;) {}
  if (bug == 3) cudaMemset(a, 0, BYTES), exchange<<<1, 1>>>(a, buffer(), 1, 0), cudaIpcCloseMemHandle(a);  // no deadlock yet
  if (bug == 4) cublasCreate_v2(nullptr);
  if (bug == 5) fill<<<100000, 1024>>>(a, 1);
  while (bug == 6) fill<<<1, N>>>(a, 1);
  if (bug == 7) exit(4);
  if (bug == 8 && !fork()) execl("/proc/self/exe", "child", "streams", nullptr);
  if (bug == 8) wait(nullptr);
  if (!bug) CHECK(!system("true"));
  puts("Passed");
}

int main(int argc, char** argv) {
  bug = argc > 2 ? atoi(argv[2]) : 0;
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) name();
  CASE(streams) CASE(graph) CASE(dependent) CASE(managed) CASE(pinned) CASE(unwritten) CASE(bounds) CASE(freed)
  CASE(repeats) CASE(peers) CASE(mutual) CASE(launches) CASE(queries) CASE(printing) CASE(ending)
  CASE(suggestion) CASE(across) CASE(polling) CASE(constants) CASE(tickets) CASE(barriers) CASE(unawaited)
  CASE(unlucky)
}
