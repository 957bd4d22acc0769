// The stand-in is worth only as much as it refuses. Each of these breaks one rule.

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

struct stand_in_refuses : cuda_stand_in {
  template <class Break>
  void expect(const char* rule, Break wrong) {
    const auto scope = current();
    EXPECT_DEATH(wrong(), rule);
  }

  /// Two pages in one mapping.
  static CUdeviceptr map() {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUdeviceptr start = 0;
    CUmemGenericAllocationHandle pages = 0;
    MUST(cuMemAddressReserve, &start, 8 * mib, 0, 0, 0);
    MUST(cuMemCreate, &pages, 4 * mib, &properties, 0);
    MUST(cuMemMap, start, 4 * mib, 0, pages, 0);
    return start;
  }

  CUdeviceptr address = 0;
  CUevent event = nullptr;
};

TEST_F(stand_in_refuses, a_call_without_a_context) {
  EXPECT_DEATH(DRIVER(cuMemAlloc)(&address, 1), "no context is current");
}

TEST_F(stand_in_refuses, an_event_on_another_devices_stream) {
  const auto own = current();
  MUST(cuEventCreate, &event, 0);
  {
    const device second = open("cuda:1");
    const detail::in_context scope(cuda::context(second));
    EXPECT_EQ(DRIVER(cuEventRecord)(event, CU_STREAM_PER_THREAD), CUDA_ERROR_INVALID_HANDLE);
  }
  MUST(cuEventDestroy, event);
}

TEST_F(stand_in_refuses, a_destroyed_stream) {
  expect("a handle is destroyed", [&] {
    CUstream handle = create_stream();
    destroy_stream(handle);
    DRIVER(cuStreamSynchronize)(handle);
  });
}

TEST_F(stand_in_refuses, part_of_a_page_or_of_a_mapping_and_memory_without_access) {
  expect("mapped whole", [] { DRIVER(cuMemUnmap)(map(), mib); });
  expect("one mapping is unmapped", [] { DRIVER(cuMemUnmap)(map(), 2 * mib); });
  expect("accessible", [] { DRIVER(cuMemsetD8Async)(map(), 0, 1, nullptr); });
}

TEST_F(stand_in_refuses, freeing_what_a_queued_command_uses) {
  expect("still uses", [&] {
    MUST(cuMemAlloc, &address, 1);
    MUST(cuMemsetD8Async, address, 0, 1, nullptr);
    DRIVER(cuMemFree)(address);
  });
}

TEST_F(stand_in_refuses, what_would_spoil_a_capture) {
  const auto begin = [] {
    MUST(cuStreamBeginCapture, CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL);
  };
  expect("spoils a graph capture", [&] { begin(), DRIVER(cuMemAlloc)(&address, 1); });
  expect("a captured event", [&] {
    MUST(cuEventCreate, &event, 0);
    begin(), DRIVER(cuEventRecord)(event, CU_STREAM_PER_THREAD);
    const detail::beside_captures relaxed(cuda::context(gpu()));
    DRIVER(cuEventQuery)(event);
  });
  expect("has not joined", [&] {
    MUST(cuEventCreate, &event, 0);
    begin(), DRIVER(cuEventRecord)(event, CU_STREAM_PER_THREAD);
    MUST(cuStreamWaitEvent, create_stream(), event, 0);
    CUgraph graph = nullptr;
    DRIVER(cuStreamEndCapture)(CU_STREAM_PER_THREAD, &graph);
  });
}

TEST_F(stand_in_refuses, a_graph_over_sleeping_memory_and_a_call_from_a_user_object) {
  expect("memory that is not there", [&] {
    const stream work = gpu().make_stream();
    pool memory(gpu());
    const buffer data = memory.allocate(1, work);
    const captured_graph graph(cuda::native(work), [&] { work.fill(data, 1); });
    memory.sleep();
    graph.replay();
  });
  expect("may not call the driver", [] {
    CUuserObject object = nullptr;
    MUST(
        cuUserObjectCreate, &object, nullptr,
        [](void*) {
          DRIVER(cuCtxSynchronize)
          ();
        },
        1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    DRIVER(cuUserObjectRelease)(object, 1);
  });
}

TEST_F(stand_in_refuses, a_leak) {
  expect("has leaked", [&] {
    MUST(cuEventCreate, &event, 0);
    DRIVER(cuDevicePrimaryCtxRelease)(0);
  });
}

}  // namespace
}  // namespace weir::test
