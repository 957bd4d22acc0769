// In the child of a fork, weir works or throws. It never hangs, and leaves the parent's files
// alone.

#include <cstring>
#include <thread>

#include <weir/cpu.hpp>
#include <weir/memory_resource.hpp>

#include "support/child.hpp"
#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

struct after_a_fork : testing::Test {
  void SetUp() override {
    if (sanitized || emulated)
      GTEST_SKIP() << "the sanitizer or the emulator does not survive a fork with threads";
  }

  device host = open("cpu");
  stream work = host.make_stream();
  pool memory{host};
};

TEST_F(after_a_fork, an_idle_stream_its_pool_and_its_scans_go_on_working) {
  const buffer data = memory.allocate<int>(mib, work);
  const scan<int> sum(host);
  const auto job = [&] {
    work.fill(data, 0);
    work.fill(span(data).subspan(0, 1), 7);
    sum.inclusive(data, data, mib, scratchpad(work), work);
    work.synchronize();
    memory.prepare().synchronize();
    return span(data).as<int>().back() == 7;
  };
  ASSERT_TRUE(job());
  EXPECT_TRUE(succeeds_in_a_child([&] { return job() && succeeds_in_a_child(job); }));
  EXPECT_TRUE(job());
}

TEST_F(after_a_fork, a_stream_whose_work_stays_with_the_parent_throws) {
  const stream adopted = cpu::adopt_stream([](const std::function<void()>& job) { job(); });
  buffer pending = memory.allocate(mib, work);
  gate held(host, work);
  work.fill(pending, 1);
  const event later = work.record();
  EXPECT_TRUE(succeeds_in_a_child([&] {
    pending.reset();
    const stream fresh = host.make_stream();
    const buffer own = memory.allocate(mib, fresh);
    fresh.fill(own, 2);
    return holds_only(fresh, own, 2) && throws_about_the_fork([&] { work.synchronize(); }) &&
           throws_about_the_fork([&] { later.synchronize(); }) &&
           throws_about_the_fork([&] { adopted.fill(own, 3); });
  }));
  held.open();
  EXPECT_TRUE(holds_only(work, pending, 1));
}

TEST_F(after_a_fork, a_pool_is_whole_whatever_other_threads_were_doing) {
  pool tight(host, {.budget = 8 * mib, .keep = {.bytes = 64 * kib}});
  memory_resource resource(tight, work);
  const temporary_file log;
  tight.start_recording({.file = log.path(), .last_events = 100});
  const auto churn = [&](const stream& on, std::size_t round) {
    if (const auto block = tight.try_allocate(1 + round * 70'001 % (2 * mib), on))
      on.fill(span(*block).subspan(0, 1), 1);
    try {
      resource.deallocate(resource.allocate(100), 100);
    } catch (const std::bad_alloc&) {
      // The other threads' blocks can fill the pool, and in the child they stay taken.
    }
    if (round % 4 == 0) tight.trim();
    if (round % 8 == 0) on.synchronize();
  };
  const auto others = [&](const std::stop_token& stop) {
    for (std::size_t round = 0; !stop.stop_requested(); ++round) churn(host.make_stream(), round);
  };
  const std::jthread first(others);
  const std::jthread second(others);
  for (int child = 0; child < 50; ++child) {
    ASSERT_TRUE(succeeds_in_a_child([&] {
      const stream own = host.make_stream();
      for (std::size_t round = 0; round < 16; ++round) churn(own, round);
      return true;
    }));
  }
}

TEST_F(after_a_fork, the_child_writes_nothing_into_the_parents_recording) {
  const temporary_file log;
  const std::string& file = log.path();
  memory.start_recording({.file = file});
  for (int i = 0; i < 10; ++i) memory.allocate(1000, work).reset();
  EXPECT_TRUE(succeeds_in_a_child([&] {
    memory.allocate(1000, work).reset();
    memory.write_recording();
    std::fflush(nullptr);  // as `exit` does
    memory.stop_recording();
    return true;
  }));
  memory.stop_recording();
  const std::string rows = read_file(file);
  std::size_t mentions = 0;
  for (std::size_t at = 0; (at = rows.find(",1000,", at + 1)) != std::string::npos;) ++mentions;
  EXPECT_EQ(mentions, 20U);
}

TEST_F(after_a_fork, the_child_has_no_copy_of_free_pages_but_all_of_the_live_ones) {
  const auto written = [&](int value) {
    buffer made = memory.allocate(16 * mib, work);
    std::memset(span(made).host_pointer(), value, made.size());
    return made;
  };
  buffer freed = written(1);
  const buffer live = written(2);
  freed.reset();
  EXPECT_TRUE(succeeds_in_a_child(
      [&] { return memory.residency().resident_bytes == 16 * mib && holds_only(work, live, 2); }));
  EXPECT_EQ(memory.residency().resident_bytes, 32 * mib);
}

TEST_F(after_a_fork, a_driver_that_the_parent_started_is_refused_and_left_alone) {
  if (!has_opencl()) GTEST_SKIP() << "there is no OpenCL driver";
  std::optional<device> gpu = open("opencl");
  std::optional<stream> queue = gpu->make_stream();
  std::optional<pool> on_gpu(std::in_place, *gpu);
  buffer data = on_gpu->allocate(mib, *queue);
  queue->fill(data, 1);
  EXPECT_TRUE(succeeds_in_a_child([&] {
    const bool refused = throws_about_the_fork([&] { queue->fill(data, 2); }) &&
                         throws_about_the_fork([&] { queue->synchronize(); }) &&
                         throws_about_the_fork([&] { (void)on_gpu->allocate(64 * mib, *queue); }) &&
                         throws_about_the_fork([&] { (void)open("opencl"); });
    data.reset();
    on_gpu.reset();
    queue.reset();
    gpu.reset();
    return refused && open("cpu").info().name == "cpu";
  }));
  EXPECT_TRUE(holds_only(*queue, data, 1));
}

}  // namespace
}  // namespace weir::test
