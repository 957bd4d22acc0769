// Capturing graphs, in the strictest mode.

#include "cuda/fixture.hpp"

namespace weir::test {
namespace {

template <class Record>
void capture_and_replay(CUstream handle, Record record) {
  captured_graph(handle, record).replay();
}

auto refused() {
  return ThrowsMessage<error>(HasSubstr("being captured"));
}

TEST_F(cuda_backend, running_out_of_memory_during_a_capture_frees_nothing_and_spoils_nothing) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 64 * mib, .driver_allocated = true});
  buffer cached = memory.allocate(16 * mib, work);
  const buffer live = memory.allocate(24 * mib, work);
  work.fill(cached, 1);
  cached.reset();
  std::vector<std::uint64_t> moved;
  {
    const cuda::capture_scope declared(work);
    capture_and_replay(cuda::native(work), [&] {
      EXPECT_THAT([&] { (void)memory.allocate(32 * mib, work); }, refused());
      EXPECT_THAT([&] { (void)memory.allocate(32 * mib, other); }, refused());
      EXPECT_THAT([&] { (void)memory.allocate_making_room(32 * mib, other, moved); }, refused());
      EXPECT_THAT([&] { work.synchronize(); }, refused());
      memory.trim();
      work.fill(live, 5);
    });
  }
  EXPECT_EQ(memory.stats().driver_frees + memory.stats().host_waits, 0U);
  EXPECT_TRUE(holds_only(work, live, 5));
  EXPECT_EQ(memory.allocate(32 * mib, work).size(), 32 * mib);
}

TEST_F(cuda_backend, other_streams_allocate_during_a_capture_but_not_what_it_has_freed) {
  const auto scope = current();
  const stream work = gpu().make_stream({.eager_fences = true});
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 8 * mib});
  buffer freed = memory.allocate(4 * mib, work);
  buffer beside;
  {
    const cuda::capture_scope declared(work);
    capture_and_replay(cuda::native(work), [&] {
      work.fill(freed, 1);
      freed.reset();
      beside = memory.allocate(4 * mib, other);
      other.fill(beside, 2);
      other.synchronize();
      EXPECT_FALSE(memory.try_allocate(4 * mib, other));
    });
  }
  EXPECT_TRUE(holds_only(other, beside, 2));
  EXPECT_TRUE(memory.try_allocate(4 * mib, other));
}

TEST_F(cuda_backend, a_foreign_stream_needs_no_scope) {
  const auto scope = current();
  CUstream handle = create_stream(CU_STREAM_DEFAULT);
  {
    const stream work = cuda::adopt_stream(gpu(), handle);
    const stream legacy = cuda::adopt_stream(gpu(), nullptr);
    const stream other = gpu().make_stream();
    pool memory(gpu(), {.budget = 8 * mib});
    const buffer live = memory.allocate(2 * mib, work);
    const buffer small = memory.allocate(2 * mib, work);
    buffer freed = memory.allocate(2 * mib, work);
    capture_and_replay(handle, [&] {
      EXPECT_THAT([&] { (void)memory.allocate(1, work); }, refused());
      EXPECT_THAT([&] { (void)memory.allocate(1, legacy); }, refused());
      freed.reset();
      work.fill(live, 5);
    });
    EXPECT_FALSE(memory.try_allocate(8 * mib, work));  // which makes up for the missing fence
    EXPECT_TRUE(memory.try_allocate(4 * mib, other));
    EXPECT_TRUE(holds_only(work, live, 5));
  }
  destroy_stream(handle);
}

TEST_F(cuda_backend, weirs_own_stream_is_not_fenced_in_a_capture_that_nobody_declared) {
  const auto scope = current();
  const stream work = gpu().make_stream();
  const stream other = gpu().make_stream();
  pool memory(gpu(), {.budget = 4 * mib});
  const buffer live = memory.allocate(2 * mib, work);
  work.fill(memory.allocate(2 * mib, work), 1);
  capture_and_replay(cuda::native(work), [&] {
    EXPECT_FALSE(memory.try_allocate(2 * mib, other));
    work.fill(live, 5);
  });
  EXPECT_TRUE(holds_only(work, live, 5));
}

}  // namespace
}  // namespace weir::test
