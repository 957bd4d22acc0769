// Sleep, where it needs `sim`.

#include <thread>

#include "support/fixtures.hpp"

namespace weir::test {
namespace {

TEST(sim_sleep, a_use_of_sleeping_memory_is_a_fault) {
  const device gpu = sim::make_device();
  const stream work = gpu.make_stream();
  pool memory(gpu);
  const buffer data = memory.allocate(1, work);
  memory.sleep();
  work.fill(data, 1);
  EXPECT_THAT(faults_after_running(gpu), testing::ElementsAre(HasSubstr("sleeps")));
}

TEST(sim_sleep, seventy_gib_take_at_most_twice_the_calls_of_growing) {
  const device card = sim::make_device({.memory_bytes = 80 * gib});
  const stream work = card.make_stream();
  pool memory(card);
  std::vector<buffer> blocks(140);
  for (buffer& each : blocks) each = memory.allocate(512 * mib, work);
  const std::size_t growing = memory.stats().memory_calls;
  memory.sleep();
  EXPECT_EQ(detail::driver_of(card).used_bytes(), 0U);
  memory.wake();
  EXPECT_LE(memory.stats().memory_calls - growing, 2 * growing);
}

using sleeping = on_sim;

TEST_F(sleeping, a_pool_may_end_asleep_before_its_buffers) {
  buffer last;
  {
    pool brief(gpu);
    work.fill(last = brief.allocate(mib, work), 1);
    brief.sleep();
  }
  last.reset();
  EXPECT_EQ(gpu.usage().pool_bytes, 0U);
}

TEST_F(sleeping, threads_that_allocate_meanwhile_get_a_block_or_the_error) {
  const buffer kept = memory.allocate(3 * mib, work);
  work.fill(kept, 1);
  std::vector<std::jthread> threads(2);
  for (std::jthread& each : threads) {
    each = std::jthread([&](const std::stop_token& stop) {
      const stream own = gpu.make_stream();
      for (std::size_t round = 0; !stop.stop_requested(); ++round) {
        try {
          memory.allocate((1 + round % 9) * mib, own).reset();
        } catch (const error& refusal) {
          EXPECT_THAT(refusal.what(), HasSubstr("asleep"));
        }
      }
    });
  }
  for (std::size_t night = 0; night < repeats(1000); ++night) {
    memory.sleep();
    EXPECT_EQ(memory.stats().held_bytes, 0U);
    memory.wake();
  }
  threads.clear();
  detail::sim_expect(work, kept, 1);
  check_invariants(memory);
}

}  // namespace
}  // namespace weir::test
