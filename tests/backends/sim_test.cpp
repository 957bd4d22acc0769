// The simulator is the judge of the pool, so it must be shown to judge rightly.

#include "backends/sim/device.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

using testing::ElementsAre;

struct sim_backend : testing::Test {
  device gpu = open("sim");
  stream a = gpu.make_stream();
  stream b = gpu.make_stream();
  adopted_memory data = sim::adopt_memory(gpu, 100);
};

TEST_F(sim_backend, two_unordered_writes_to_one_byte_are_a_fault) {
  a.fill(span(data).subspan(0, 51), 1);
  b.fill(span(data).subspan(50, 50), 2);
  EXPECT_THAT(faults_after_running(gpu),
              ElementsAre(HasSubstr("bytes 50 to 51, unordered with a write")));
}

TEST_F(sim_backend, a_write_is_a_fault_against_each_earlier_reader) {
  const stream c = gpu.make_stream();
  sim::launch(a, {data}, {});
  sim::launch(b, {data}, {});
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
  c.wait(b.record());
  c.fill(data, 1);
  EXPECT_THAT(faults_after_running(gpu),
              ElementsAre(HasSubstr("unordered with a read by stream 1")));
}

TEST_F(sim_backend, disjoint_bytes_events_and_host_waits_are_no_fault) {
  a.fill(span(data).subspan(0, 50), 1);
  b.fill(span(data).subspan(50, 50), 2);
  b.wait(a.record());
  b.fill(data, 3);
  b.synchronize();
  a.fill(data, 4);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST_F(sim_backend, memory_released_under_queued_work_is_a_fault) {
  a.fill(sim::adopt_memory(gpu, 8), 1);
  EXPECT_THAT(faults_after_running(gpu), ElementsAre(HasSubstr("which have no memory")));
}

TEST_F(sim_backend, a_host_wait_runs_only_what_it_depends_on) {
  sim::launch(a, {}, {});
  sim::launch(b, {}, {});
  const event untouched = a.record();
  b.synchronize();
  EXPECT_FALSE(untouched.done());
}

TEST_F(sim_backend, a_call_on_a_destroyed_queue_is_a_fault_even_if_its_handle_is_back) {
  const sim::queue_handle handle = sim::create_queue(gpu);
  const stream adopted = sim::adopt_stream(gpu, handle);
  sim::destroy_queue(gpu, handle);
  EXPECT_EQ(sim::create_queue(gpu), handle);
  EXPECT_THROW(adopted.fill(data, 1), error);
  EXPECT_THAT(sim::faults(gpu), ElementsAre(HasSubstr("destroyed")));
}

TEST_F(sim_backend, the_chosen_call_fails_and_no_other) {
  sim::fail_call(gpu, 1);
  a.fill(data, 1);
  EXPECT_THROW(a.fill(data, 2), error);
  EXPECT_THAT(contents(a, data), Each(1));
}

TEST_F(sim_backend, a_part_of_a_page_cannot_be_unmapped) {
  const auto range = detail::access::state(gpu).reserve(8 * mib, 8 * mib);
  ASSERT_TRUE(range->commit({0, 6 * mib}, 4 * mib));
  EXPECT_THROW(range->decommit({0, mib}), error);
  EXPECT_THROW(range->decommit({0, 2 * mib}), error);
  EXPECT_THROW(range->decommit({6 * mib, 8 * mib}), error);
  range->decommit({4 * mib, 6 * mib});
}

TEST(sim_order, follows_the_seed) {
  const auto order = [](std::uint64_t seed) {
    const device gpu = sim::make_device({.seed = seed});
    const stream a = gpu.make_stream();
    const stream b = gpu.make_stream();
    std::vector<event> ends;
    for (int i = 0; i < 32; ++i) {
      sim::launch(a, {}, {});
      sim::launch(b, {}, {});
      ends.push_back(a.record());
    }
    std::vector<std::ptrdiff_t> progress;
    while (sim::step(gpu))
      progress.push_back(std::count_if(ends.begin(), ends.end(), std::mem_fn(&event::done)));
    return progress;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_NE(order(1), order(2));
}

}  // namespace
}  // namespace weir::test
