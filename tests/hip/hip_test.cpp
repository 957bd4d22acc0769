// Where HIP differs from CUDA. These run on the stand-in, or on a real runtime.

#include <array>
#include <numeric>

#include <weir/hip.hpp>

#include "backends/hip/runtime.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

template <class... Arguments>
int call_runtime(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(detail::hip_library().library.find(name))(
      arguments...);
}

#define HIP_MUST(...) EXPECT_EQ(call_runtime(__VA_ARGS__), 0)

class hip_backend : public testing::Test {
 protected:
  void SetUp() override {
    try {
      opened_ = open("hip");
    } catch (const error& missing) {
      GTEST_SKIP() << missing.what();
    }
  }

  [[nodiscard]] const device& gpu() const { return *opened_; }

  static ihipStream_t* create_stream() {
    ihipStream_t* made = nullptr;
    HIP_MUST("hipStreamCreateWithFlags", &made, 1U);
    return made;
  }

  static bool graphs_keep_memory() { return detail::hip_library().hipUserObjectCreate != nullptr; }

 private:
  std::optional<device> opened_;
};

/// What `record` enqueues, captured in the strictest mode.
class hip_graph {
 public:
  template <class Record>
  hip_graph(ihipStream_t* handle, Record record) : handle_(handle) {
    HIP_MUST("hipStreamBeginCapture", handle, 0);
    record();
    HIP_MUST("hipStreamEndCapture", handle, &graph_);
    HIP_MUST("hipGraphInstantiateWithFlags", &executable_, graph_, 0ULL);
  }
  hip_graph(const hip_graph&) = delete;
  hip_graph& operator=(const hip_graph&) = delete;
  ~hip_graph() {
    HIP_MUST("hipGraphExecDestroy", executable_);
    HIP_MUST("hipGraphDestroy", graph_);
  }

  void replay() const {
    HIP_MUST("hipGraphLaunch", executable_, handle_);
    HIP_MUST("hipStreamSynchronize", handle_);
  }

 private:
  ihipStream_t* handle_;
  void* graph_ = nullptr;
  void* executable_ = nullptr;
};

constexpr const char* doubling = R"(
  extern "C" __global__ void twice(unsigned* items, unsigned count) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) items[i] *= 2;
  })";

TEST_F(hip_backend, a_kernel_from_source_runs_and_its_stack_is_estimated) {
  const stream work = gpu().make_stream();
  pool memory(gpu());
  const auto kernels = hip::program::from_source(gpu(), doubling);
  const stack_reservation stacks = hip::reserve_stacks(gpu(), {kernels.kernel("twice")});
  EXPECT_TRUE(stacks.estimated);
  EXPECT_EQ(gpu().usage().kernel_stack_bytes, stacks.predicted_bytes);

  std::array<unsigned, 100> items{};
  std::iota(items.begin(), items.end(), 0);
  const buffer data = memory.allocate(sizeof(items), work);
  work.upload(data, std::span(items));
  hip::launch(work, kernels.kernel("twice"), {.grid = {2}, .block = {64}}, data, 100U);
  work.download(std::span(items), data);
  work.synchronize();
  EXPECT_EQ(items.back(), 198U);
  EXPECT_THROW((void)kernels.kernel("thrice"), invalid_argument);
  EXPECT_THAT([&] { hip::program::from_source(gpu(), "int wrong = missing_name;"); },
              ThrowsMessage<error>(HasSubstr("missing_name")));
}

TEST_F(hip_backend, neither_header_takes_the_other_back_ends_objects) {
  const stream work = gpu().make_stream();
  const buffer data = pool(gpu()).allocate(256, work);
  EXPECT_THAT([&] { (void)cuda::native(work); },
              ThrowsMessage<invalid_argument>(HasSubstr("weir::cuda cannot work on hip:0")));
  EXPECT_THROW((void)cuda::pointer(data), invalid_argument);
  EXPECT_THROW(cuda::pointer_pool{gpu()}, invalid_argument);
  EXPECT_THAT([] { (void)hip::native(open("cpu")); },
              ThrowsMessage<invalid_argument>(HasSubstr("weir::hip cannot work on cpu")));
}

TEST_F(hip_backend, the_program_finds_no_error_of_weirs_and_its_own_device_current) {
  int count = 0;
  HIP_MUST("hipGetDeviceCount", &count);
  HIP_MUST("hipSetDevice", count - 1);
  {
    const stream work = gpu().make_stream();
    EXPECT_TRUE(holds_only(
        work,
        [&] {
          static int not_the_devices = 0;
          EXPECT_THROW((void)hip::adopt_memory(gpu(), &not_the_devices, 4), invalid_argument);
          EXPECT_EQ(call_runtime("hipGetLastError"), 0);
          buffer data = pool(gpu()).allocate(mib, work);
          work.fill(data, 7);
          return data;
        }(),
        7));
  }
  int current = -1;
  HIP_MUST("hipGetDevice", &current);
  EXPECT_EQ(current, count - 1);
  HIP_MUST("hipSetDevice", 0);
}

TEST_F(hip_backend, an_adopted_stream_may_be_destroyed_with_its_frees_unpolled) {
  for (const bool eager : {true, false}) {
    pool memory(gpu(), {.budget = 4 * mib});
    ihipStream_t* const handle = create_stream();
    {
      const stream adopted = hip::adopt_stream(gpu(), handle, {.eager_fences = eager});
      for (int i = 0; i < 2; ++i) {
        adopted.fill(memory.allocate(4 * mib, adopted), 1);
        (void)adopted.record();
      }
    }
    HIP_MUST("hipStreamDestroy", handle);
    EXPECT_EQ(memory.allocate(4 * mib, gpu().make_stream()).size(), 4 * mib);
  }
}

TEST_F(hip_backend, the_null_stream_is_adopted_as_null) {
  const stream adopted = hip::adopt_stream(gpu(), nullptr);
  EXPECT_EQ(hip::native(adopted), nullptr);
  const buffer data = pool(gpu()).allocate(kib, adopted);
  adopted.fill(data, 3);
  EXPECT_TRUE(holds_only(adopted, data, 3));
}

TEST_F(hip_backend, the_end_of_a_stream_does_not_wait_for_its_work) {
  const stream held = gpu().make_stream();
  gate closed(gpu(), held);
  const event late = through_a_native_event(gpu(), held.record());
  EXPECT_FALSE(late.done());
  closed.open();
  late.synchronize();
}

TEST_F(hip_backend, a_pointer_pool_reuses_in_stream_order_and_waits_for_other_users) {
  ihipStream_t* const first = create_stream();
  ihipStream_t* const second = create_stream();
  {
    const hip::pointer_pool pointers(gpu());
    void* const block = pointers.allocate(mib, first);
    pointers.free(block, first);
    EXPECT_EQ(pointers.allocate(mib, first), block);

    gate closed(gpu(), hip::adopt_stream(gpu(), second));
    EXPECT_TRUE(pointers.used_on(block, second));
    pointers.free(block, first);
    void* const other = pointers.allocate(mib, first);
    EXPECT_NE(other, block);
    closed.open();
    pointers.free_sync(other);
    EXPECT_EQ(pointers.pool().stats().live_bytes, 0U);
  }
  for (ihipStream_t* each : {first, second}) HIP_MUST("hipStreamDestroy", each);
}

TEST_F(hip_backend, a_graph_keeps_its_memory_and_earlier_fences_do_not_spoil_its_capture) {
  if (!graphs_keep_memory()) GTEST_SKIP() << "this needs ROCm 6.3";
  ihipStream_t* const handle = create_stream();
  for (const stream& work : {gpu().make_stream(), hip::adopt_stream(gpu(), handle)}) {
    const stream other = gpu().make_stream();
    pool memory(gpu());
    const buffer result = memory.allocate(mib, work);
    work.fill(memory.allocate(8 * mib, work), 1);
    std::optional<hip::capture_scope> scope(work);
    void* temporary = nullptr;
    const hip_graph graph(hip::native(work), [&] {
      const buffer step = memory.allocate(mib, work);
      temporary = hip::pointer(step);
      work.fill(step, 9);
      work.copy(result, step);
      // This one polls the captured stream for its earlier free.
      EXPECT_EQ(memory.allocate(8 * mib, other).size(), 8 * mib);
    });
    scope.reset();
    const buffer later = memory.allocate(mib, work);
    EXPECT_NE(hip::pointer(later), temporary);
    graph.replay();
    EXPECT_TRUE(holds_only(work, result, 9));
  }
  HIP_MUST("hipStreamDestroy", handle);
}

TEST_F(hip_backend, a_copy_and_a_wait_cross_to_another_gpu) {
  int count = 0;
  HIP_MUST("hipGetDeviceCount", &count);
  if (count < 2) GTEST_SKIP() << "this needs two GPUs";
  const device second = open("hip:1");
  EXPECT_EQ(hip::native(second), 1);
  const stream here = gpu().make_stream();
  const stream there = second.make_stream();
  const buffer source = pool(gpu()).allocate(mib, here);
  const buffer target = pool(second).allocate(mib, there);
  here.fill(source, 5);
  there.wait(here.record());
  there.copy(target, source);
  EXPECT_TRUE(holds_only(there, target, 5));
}

TEST_F(hip_backend, no_event_is_asked_about_while_any_stream_is_captured_declared_or_not) {
  ihipStream_t* const handle = create_stream();
  ihipStream_t* const gone = create_stream();
  {
    const stream captured = hip::adopt_stream(gpu(), handle);
    const stream first = gpu().make_stream();
    const stream second = gpu().make_stream();
    pool memory(gpu());
    (void)memory.allocate(kib, hip::adopt_stream(gpu(), gone));
    HIP_MUST("hipStreamDestroy", gone);
    const buffer result = memory.allocate(mib, captured);
    for (const bool declared : {false, true}) {
      first.fill(memory.allocate(8 * mib, first), 1);
      std::optional<hip::capture_scope> scope;
      if (declared) scope.emplace(captured);
      const hip_graph graph(handle, [&] {
        captured.fill(result, 9);
        second.fill(memory.allocate(8 * mib, second), 2);
        second.synchronize();
      });
      scope.reset();
      graph.replay();
      EXPECT_TRUE(holds_only(captured, result, 9));
    }
  }
  HIP_MUST("hipStreamDestroy", handle);
}

}  // namespace
}  // namespace weir::test
