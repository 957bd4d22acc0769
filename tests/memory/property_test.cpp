#include <cstdlib>
#include <random>
#include <string>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "memory/program.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

TEST(property, no_program_makes_blocks_overlap_or_streams_race) {
  const std::string settings = "seed=1 max_size=400 max_success=" + std::to_string(repeats(25'000));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): set RC_PARAMS yourself for other seeds or longer runs
  setenv("RC_PARAMS", settings.c_str(), 0);
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 24));
  const auto programs = rc::gen::container<program>(rc::gen::container<program_step>(number));
  EXPECT_TRUE(rc::check([&] { run_program(*programs); }));
}

TEST(property, no_program_that_runs_far_ahead_loses_a_view_in_use) {
  const device gpu = sim::make_device();
  const stream work = gpu.make_stream();
  pool memory(gpu);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same in each run
  std::vector<buffer> slots(12);
  for (int step = 0; step < 6000; ++step) {
    buffer& slot = slots[random() % slots.size()];
    slot.reset();
    work.fill(slot = memory.allocate(1 + random() % (32 * mib), work), 1);
  }
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST(property, nor_does_the_failure_of_any_one_driver_call) {
  const std::size_t programs = repeats(250);
  std::size_t failures = 0;
  for (std::uint32_t seed = 0; seed < programs; ++seed) {
    std::mt19937 random(seed);
    program steps(50);
    for (program_step& step : steps) std::generate(step.begin(), step.end(), std::ref(random));
    for (std::size_t call = 0;; ++call, ++failures) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", call " << call);
      bool reached = false;
      ASSERT_NO_THROW(reached = run_program(steps, call));
      if (!reached) break;
    }
  }
  EXPECT_GT(failures, 50 * programs);
}

}  // namespace
}  // namespace weir::test
