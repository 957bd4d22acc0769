#include "backends/sim/device.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

using testing::ElementsAre;

constexpr sim::kernel deep{.stack_bytes = 8 * kib};

/// 16 multiprocessors of 2,048 threads, so `deep` takes 256 MiB.
struct stacks : on_sim {};

TEST_F(stacks, without_a_reservation_the_first_launch_on_a_full_device_fails) {
  const auto all = allocate_until_refused(memory, work);
  EXPECT_THAT([&] { sim::launch(work, {}, {}, deep); }, ThrowsMessage<error>(HasSubstr("stack")));
}

TEST_F(stacks, with_one_it_works_and_the_buffers_got_the_rest) {
  const captured_log log;
  const stack_reservation made = sim::reserve_stacks(gpu, {{100}, deep});
  EXPECT_EQ(made.added_bytes, 256 * mib);
  EXPECT_EQ(made.predicted_bytes, 256 * mib);
  EXPECT_EQ(made.frame_bytes, 8 * kib);
  EXPECT_FALSE(made.estimated);
  EXPECT_THAT(log.lines, ElementsAre("info: sim: kernel stacks take 256 MiB (8 KiB for each of "
                                     "32768 threads); 256 MiB of that is new, as measured"));
  const auto all = allocate_until_refused(memory, work);
  sim::launch(work, {}, {all[0]}, deep);
  EXPECT_EQ(memory.stats().live_bytes, 768 * mib);
  EXPECT_EQ(gpu.usage().kernel_stack_bytes, 256 * mib);
  EXPECT_THAT([&] { (void)memory.allocate(mib, work); },
              ThrowsMessage<out_of_memory>(HasSubstr("kernel stacks 256 MiB")));
}

TEST_F(stacks, again_or_for_a_smaller_kernel_costs_nothing_and_a_larger_one_the_difference) {
  sim::reserve_stacks(gpu, {deep});
  const std::size_t calls = detail::driver_of(gpu).all_calls();
  for (const sim::kernel each : {deep, sim::kernel{kib}}) {
    const stack_reservation made = sim::reserve_stacks(gpu, {each}, [] { FAIL(); });
    EXPECT_EQ(made.added_bytes, 0U);
    EXPECT_EQ(made.total_bytes, 256 * mib);
  }
  EXPECT_EQ(detail::driver_of(gpu).all_calls(), calls);
  EXPECT_EQ(sim::reserve_stacks(gpu, {{9 * kib}}).added_bytes, 32 * mib);
  EXPECT_EQ(gpu.usage().kernel_stack_bytes, 288 * mib);
}

TEST_F(stacks, a_warm_up_is_measured_without_what_it_takes_from_a_pool) {
  const stack_reservation made = sim::reserve_stacks(
      gpu, {}, [&] { sim::launch(work, {}, {memory.allocate(10 * mib, work)}, deep); });
  EXPECT_EQ(made.added_bytes, 256 * mib);
  EXPECT_EQ(made.predicted_bytes, 0U);
  EXPECT_EQ(sim::reserve_stacks(gpu, {deep}).total_bytes, 256 * mib);
}

TEST_F(stacks, what_an_earlier_launch_took_enters_the_ledger_too) {
  sim::launch(work, {}, {}, {2 * kib});
  const stack_reservation made = sim::reserve_stacks(gpu, {deep});
  EXPECT_EQ(made.added_bytes, 192 * mib);
  EXPECT_EQ(made.total_bytes, 256 * mib);
}

TEST_F(stacks, pools_give_back_their_free_memory_for_them_and_a_refusal_changes_nothing) {
  auto all = allocate_until_refused(memory, work);
  for (const sim::kernel each : {deep, sim::kernel{SIZE_MAX}}) {
    EXPECT_THAT([&] { sim::reserve_stacks(gpu, {each}); },
                ThrowsMessage<out_of_memory>(HasSubstr("kernel stacks need")));
  }
  all.clear();
  EXPECT_THROW(sim::reserve_stacks(gpu, {deep}, [] { throw std::logic_error("x"); }),
               std::logic_error);
  EXPECT_EQ(gpu.usage().kernel_stack_bytes, 0U);
  EXPECT_EQ(sim::reserve_stacks(gpu, {deep}).added_bytes, 256 * mib);
  EXPECT_EQ(memory.stats().held_bytes, 768 * mib);
}

}  // namespace
}  // namespace weir::test
