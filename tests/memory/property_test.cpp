#include <cstdlib>
#include <random>

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "memory/program.hpp"

namespace weir::test {
namespace {

TEST(property, no_program_makes_blocks_overlap_or_streams_race) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): set RC_PARAMS yourself for other seeds or longer runs
  setenv("RC_PARAMS", "seed=1 max_success=5000 max_size=400", 0);
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 24));
  const auto programs = rc::gen::container<program>(rc::gen::container<program_step>(number));
  EXPECT_TRUE(rc::check([&] { run_program(*programs); }));
}

TEST(property, nor_does_the_failure_of_any_one_driver_call) {
  std::size_t failures = 0;
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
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
  EXPECT_GT(failures, 5000U);
}

}  // namespace
}  // namespace weir::test
