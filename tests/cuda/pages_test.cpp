// Pages: at two addresses, on several GPUs, and as libraries that register memory need them.

#include <weir/cuda_pointers.hpp>

#include "backends/cuda/device.hpp"
#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

/// A block that is made of four holes, and the addresses that those had.
struct stitched_block {
  stitched_block(pool& memory, const stream& on) {
    std::vector<buffer> gone;
    while (kept.size() < 4) {
      holes.push_back(cuda::pointer(gone.emplace_back(memory.allocate(8 * mib, on))));
      on.fill(kept.emplace_back(memory.allocate(8 * mib, on)), 1);
    }
    gone.clear();
    block = memory.allocate(32 * mib, on);
  }

  std::vector<void*> holes;
  std::vector<buffer> kept;
  buffer block;
};

int attribute_of_first_gpu(CUdevice_attribute which) {
  int value = 0;
  MUST(cuDeviceGetAttribute, &value, which, 0);
  return value;
}

TEST_F(cuda_backend, a_stitched_block_shows_the_same_bytes_as_the_pages_first_addresses) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const stitched_block made(memory, work);
  EXPECT_EQ(memory.stats().held_bytes, 64 * mib);
  EXPECT_EQ(memory.stats().stitched_blocks, 1U);
  work.fill(made.block, 7);
  for (void* each : made.holes)
    EXPECT_TRUE(holds_only(work, cuda::adopt_memory(gpu(), each, 8 * mib), 7));
  for (const buffer& each : made.kept) EXPECT_TRUE(holds_only(work, each, 1));
  EXPECT_TRUE(holds_only(work, made.block, 7));
}

TEST_F(cuda_backend, a_peer_reaches_plain_and_stitched_blocks) {
  int count = 0;
  MUST(cuDeviceGetCount, &count);
  int peer = 0;
  for (int reaches = 0; reaches == 0;) {
    if (++peer == count) GTEST_SKIP() << "no other GPU can reach this one";
    MUST(cuDeviceCanAccessPeer, &reaches, peer, 0);
  }
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const stitched_block made(memory, work);
  work.synchronize();
  const device other = open("cuda:" + std::to_string(peer));
  for (const span each : {span(made.kept[0]), span(made.block)}) {
    const detail::in_context scope(cuda::context(other));
    MUST(cuMemsetD8Async, device_address(each), 5, each.size(), nullptr);
    MUST(cuStreamSynchronize, nullptr);
    EXPECT_TRUE(holds_only(work, each, 5));
  }
}

TEST_F(cuda_backend, pages_can_be_exported_and_used_for_rdma_where_the_gpu_allows) {
  const auto scope = current();
  const buffer data = pool(gpu()).allocate(mib, gpu().make_stream());
  CUmemGenericAllocationHandle page = 0;
  CUmemAllocationProp found{};
  MUST(cuMemRetainAllocationHandle, &page, cuda::pointer(data));
  MUST(cuMemGetAllocationPropertiesFromHandle, &found, page);
  MUST(cuMemRelease, page);
  EXPECT_EQ(
      found.requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      attribute_of_first_gpu(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED));
  EXPECT_EQ(found.allocFlags.gpuDirectRDMACapable,
            attribute_of_first_gpu(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
}

TEST_F(cuda_backend, a_stream_of_a_green_context_is_one_of_the_gpus) {
  CUdevResource all{};
  CUdevResourceDesc described = nullptr;
  CUgreenCtx green = nullptr;
  CUstream handle = nullptr;
  MUST(cuDeviceGetDevResource, 0, &all, CU_DEV_RESOURCE_TYPE_SM);
  MUST(cuDevResourceGenerateDesc, &described, &all, 1);
  MUST(cuGreenCtxCreate, &green, described, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  MUST(cuGreenCtxStreamCreate, &handle, green, CU_STREAM_NON_BLOCKING, 0);
  {
    const stream work = cuda::adopt_stream(gpu(), handle);
    const buffer data = pool(gpu()).allocate(mib, work);
    work.fill(data, 3);
    EXPECT_TRUE(holds_only(work, data, 3));
    const cuda::pointer_pool pointers(gpu());
    pointers.free(pointers.allocate(mib, handle), handle);
    EXPECT_EQ(pointers.pool().stats().live_bytes, 0U);
  }
  destroy_stream(handle);
  MUST(cuGreenCtxDestroy, green);
}

TEST_F(cuda_stand_in, a_gpu_whose_peers_are_refused_keeps_its_pages) {
  const captured_log log;
  const stream work = gpu().make_stream();
  stand_in()->fail("cuMemSetAccess", 0, CUDA_ERROR_TOO_MANY_PEERS);
  const buffer data = pool(gpu()).allocate(mib, work);
  work.fill(data, 3);
  EXPECT_TRUE(holds_only(work, data, 3));
  EXPECT_THAT(log.lines, testing::Contains(HasSubstr("other GPUs")));
}

TEST_F(cuda_stand_in, opening_pages_to_all_peers_does_without_those_that_the_driver_refuses) {
  detail::cuda_page_users& users = detail::cuda_device_of(gpu()).page_users();
  users.wait_to_be_asked();
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const buffer first = memory.allocate(mib, work);
  stand_in()->fail("cuMemSetAccess", 0, CUDA_ERROR_TOO_MANY_PEERS);
  users.admit_all();
  users.admit_all();
  stand_in()->fail("cuMemSetAccess", 0, CUDA_ERROR_TOO_MANY_PEERS);
  EXPECT_NO_THROW(memory.allocate(8 * mib, work).reset());
}

TEST_F(cuda_stand_in, the_statistics_count_each_of_the_drivers_memory_calls) {
  const auto counted = [] {
    std::size_t sum = 0;
    for (const char* name : {"cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemMap", "cuMemSetAccess",
                             "cuMemUnmap", "cuMemRelease"})
      sum += stand_in()->calls(name);
    return sum;
  };
  const stream work = gpu().make_stream();
  for (const bool segments : {false, true}) {
    const std::size_t before = counted();
    pool memory(gpu(), {.driver_allocated = segments});
    (void)stitched_block(memory, work);
    work.synchronize();
    memory.trim();
    EXPECT_EQ(memory.stats().held_bytes, 0U);
    EXPECT_EQ(memory.stats().memory_calls, counted() - before);
  }
}

TEST_F(cuda_stand_in, the_failure_of_any_one_call_in_stitching_leaks_nothing) {
  for (const int code : {CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_UNKNOWN}) {
    for (std::size_t call = 0, reached = 1; reached != 0; ++call) {
      const stream work = gpu().make_stream();
      pool memory(gpu());
      stitched_block made(memory, work);
      made.block.reset();
      stand_in()->fail("", call, code);
      try {
        work.fill(memory.allocate(20 * mib, work), 7);
      } catch (const error&) {
        // What matters is what is left.
      }
      reached = stand_in()->cancel_failure() ? 0 : 1;
      ASSERT_TRUE(holds_only(work, made.kept[1], 1));
      check_invariants(memory);
    }
  }
}

}  // namespace
}  // namespace weir::test
