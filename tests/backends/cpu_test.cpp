#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <thread>

#include "backends/cpu/poison.hpp"
#include "support/fixtures.hpp"

extern "C" [[gnu::weak]] int __asan_address_is_poisoned(const volatile void*);  // NOLINT

namespace weir::test {
namespace {

struct cpu_backend : testing::Test {
  device host = open("cpu");
  stream work = host.make_stream();
  pool memory{host};
};

TEST_F(cpu_backend, tasks_run_in_order_on_another_thread) {
  std::vector<int> order;
  std::thread::id runner;
  for (int i = 0; i < 3; ++i) cpu::launch(work, [&, i] { order.push_back(i); });
  cpu::launch(work, [&] { runner = std::this_thread::get_id(); });
  work.synchronize();
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2));
  EXPECT_NE(runner, std::this_thread::get_id());
}

TEST_F(cpu_backend, a_failed_task_is_reported_once_and_later_work_runs) {
  bool ran = false;
  cpu::launch(work, [] { throw std::range_error("too far"); });
  cpu::launch(work, [&] { ran = true; });
  EXPECT_THAT([&] { work.synchronize(); }, ThrowsMessage<error>(HasSubstr("too far")));
  EXPECT_TRUE(ran);
  work.synchronize();
}

TEST_F(cpu_backend, a_task_that_waits_for_its_own_stream_fails_instead_of_hanging) {
  cpu::launch(work, [&] { work.synchronize(); });
  EXPECT_THAT([&] { work.synchronize(); }, ThrowsMessage<error>(HasSubstr("cannot wait")));
}

TEST_F(cpu_backend, a_task_may_own_the_last_buffer_of_a_pool_and_the_last_copy_of_its_stream) {
  gate held(host, work);
  cpu::launch(work, [data = pool(host).allocate(mib, work), own = work] {
    std::memset(cpu::pointer(data), 1, data.size());
  });
  const event end = work.record();
  work = host.make_stream();
  held.open();
  end.synchronize();
  EXPECT_TRUE(end.done());
}

TEST_F(cpu_backend, destroying_a_pool_neither_waits_nor_unmaps_what_is_in_use) {
  std::vector<std::uint8_t> received(mib);
  gate held(host, work);
  {
    pool brief(host);
    const buffer data = brief.allocate(mib, work);
    work.fill(data, 4);
    work.download(std::span(received), data);
  }
  const std::size_t available = detail::host_ledger()->usage().available_bytes;
  held.open();
  work.synchronize();
  EXPECT_THAT(received, Each(4));
  EXPECT_GE(detail::host_ledger()->usage().available_bytes, available + mib);
}

TEST_F(cpu_backend, trim_returns_the_pages_to_the_system) {
  const buffer before = memory.allocate(2 * mib, work);
  buffer hole = memory.allocate(8 * mib, work);
  const buffer after = memory.allocate(1, work);
  void* const start = cpu::pointer(hole);
  const auto resident_pages = [&] {
    std::vector<unsigned char> pages(8 * mib / static_cast<std::size_t>(getpagesize()));
    EXPECT_EQ(mincore(start, 8 * mib, pages.data()), 0);
    return std::count_if(pages.begin(), pages.end(), [](unsigned char page) { return page & 1; });
  };
  std::memset(start, 1, hole.size());
  EXPECT_GT(resident_pages(), 0);
  hole.reset();
  memory.trim();
  EXPECT_EQ(resident_pages(), 0);
}

TEST_F(cpu_backend, streams_that_are_idle_share_their_holes_without_a_fence) {
  const stream other = host.make_stream();
  for (int i = 0; i < 10; ++i) {
    const stream& turn = i % 2 == 0 ? work : other;
    const buffer data = memory.allocate(8 * mib, turn);
    turn.fill(data, 1);
    turn.synchronize();
  }
  EXPECT_EQ(memory.stats().peak_held_bytes, 8 * mib);
  EXPECT_LE(memory.stats().fences, 1U);
}

TEST_F(cpu_backend, a_free_while_idle_merges_with_one_made_while_busy) {
  const buffer of_another_stream = memory.allocate(2 * mib, host.make_stream());
  buffer first = memory.allocate(4 * mib, work);
  buffer second = memory.allocate(4 * mib, work);
  const buffer wall = memory.allocate(2 * mib, work);
  gate held(host, work);
  first.reset();
  held.open();
  work.synchronize();
  second.reset();
  EXPECT_EQ(offset_of(memory.allocate(8 * mib, work)), 2 * mib);
}

TEST_F(cpu_backend, adopted_memory_is_used_in_place) {
  std::vector<std::uint8_t> own(10);
  const adopted_memory adopted = cpu::adopt_memory(own.data(), own.size());
  EXPECT_EQ(cpu::pointer(span(adopted).subspan(3, 1)), &own[3]);
  work.fill(adopted, 6);
  work.synchronize();
  EXPECT_THAT(own, Each(6));
}

TEST_F(cpu_backend, a_free_on_an_adopted_queue_waits_for_the_programs_own_jobs) {
  std::deque<std::function<void()>> jobs;
  bool queue_is_gone = false;
  pool tight(host, {.budget = mib});
  {
    const stream adopted = cpu::adopt_stream([&](std::function<void()> job) {
      EXPECT_FALSE(queue_is_gone);
      jobs.push_back(std::move(job));
    });
    buffer data = tight.allocate(mib, adopted);
    jobs.emplace_back([bytes = cpu::pointer(data)] { std::memset(bytes, 0xAA, mib); });
    data.reset();
    queue_is_gone = true;
  }
  const buffer reused = tight.allocate(mib, work);
  work.fill(reused, 0xBB);
  let_run(work);
  for (const auto& job : jobs) job();
  EXPECT_THAT(contents(work, reused), Each(0xBB));
}

TEST_F(cpu_backend, other_back_ends_are_refused) {
  const device other = open("sim");
  const stream foreign = other.make_stream();
  EXPECT_THROW(cpu::launch(foreign, [] {}), invalid_argument);
  EXPECT_THROW((void)cpu::pointer(pool(other).allocate(1, foreign)), invalid_argument);
}

struct cpu_poison : cpu_backend {
  void SetUp() override {
    if (!detail::sanitizer_is_active()) GTEST_SKIP() << "needs AddressSanitizer";
  }
  static bool poisoned(const char* address) { return __asan_address_is_poisoned(address) != 0; }
  static char* bytes_of(span block) { return static_cast<char*>(cpu::pointer(block)); }
};

TEST_F(cpu_poison, only_the_requested_bytes_of_a_live_block_are_valid) {
  buffer data = memory.allocate(100, work);
  char* const bytes = bytes_of(data);
  EXPECT_FALSE(poisoned(bytes + 99));
  EXPECT_TRUE(poisoned(bytes + 100));
  data.reset();
  EXPECT_TRUE(poisoned(bytes));
}

TEST_F(cpu_poison, a_freed_block_is_valid_until_every_stream_that_uses_it_gets_there) {
  const stream other = host.make_stream();
  buffer data = memory.allocate(100, work);
  char* const bytes = bytes_of(data);
  gate first(host, work);
  gate second(host, other);
  data.used_on(other);
  data.reset();
  first.open();
  work.synchronize();
  EXPECT_FALSE(poisoned(bytes));
  second.open();
  other.synchronize();
  EXPECT_TRUE(poisoned(bytes));
}

TEST_F(cpu_poison, late_poison_spares_a_block_that_was_taken_again) {
  gate held(host, work);
  memory.allocate(1024, work).reset();
  const buffer again = memory.allocate(256, work);
  held.open();
  work.synchronize();
  EXPECT_FALSE(poisoned(bytes_of(again) + 255));
  EXPECT_TRUE(poisoned(bytes_of(again) + 256));
}

}  // namespace
}  // namespace weir::test
