// The wrappers that the kernels in this folder share.
#pragma once
#include <cstdint>
#define HELPER __device__ __forceinline__

HELPER uint32_t shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

HELPER void init(uint64_t* bar, uint32_t count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared(bar)), "r"(count) : "memory");
}
HELPER uint64_t arrive(uint64_t* bar) {
  uint64_t token;
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(token) : "r"(shared(bar)) : "memory");
  return token;
}
HELPER void expect_bytes(uint64_t* bar, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(shared(bar)), "r"(bytes) : "memory");
}
HELPER bool test(uint64_t* bar, uint32_t parity) {
  uint32_t done;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(shared(bar)), "r"(parity) : "memory");
  return done;
}
HELPER void wait(uint64_t* bar, uint32_t parity) {
  while (!test(bar, parity)) {}
}

HELPER void copy16(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared(to)), "l"(from) : "memory");
}
HELPER void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending> HELPER void wait_group() { asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory"); }

HELPER void bulk_load(void* to, const void* from, uint32_t bytes, uint64_t* bar) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :: "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(bar)) : "memory");
}
HELPER void bulk_store(void* to, const void* from, uint32_t bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
               :: "l"(to), "r"(shared(from)), "r"(bytes) : "memory");
}
HELPER void bulk_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
template <int Pending> HELPER void bulk_wait() { asm volatile("cp.async.bulk.wait_group %0;" :: "n"(Pending) : "memory"); }
template <int Pending> HELPER void bulk_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(Pending) : "memory");
}
HELPER void proxy_fence() { asm volatile("fence.proxy.async;" ::: "memory"); }

HELPER void named_sync(int id, int count) { asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(count) : "memory"); }
HELPER void named_arrive(int id, int count) { asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(count) : "memory"); }
HELPER void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }
HELPER uint32_t in_block(const void* pointer, uint32_t rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
  return address;
}

#define LOAD(order, pointer) [&] { \
    uint32_t loaded; \
    asm volatile("ld." order ".u32 %0, [%1];" : "=r"(loaded) : "l"(pointer) : "memory"); \
    return loaded; \
  }()
#define STORE(order, pointer, value) asm volatile("st." order ".u32 [%0], %1;" :: "l"(pointer), "r"(value) : "memory")
