// For other seeds, set RC_PARAMS="seed=2 max_success=50000".

#include <cstdlib>
#include <random>
#include <string>

#include <gtest/gtest.h>
#if __has_include(<rapidcheck.h>)
#include <rapidcheck.h>
#endif

#include "memory/program.hpp"
#include "support/fixtures.hpp"

namespace weir::test {
namespace {

program random_program(std::uint32_t seed, std::size_t length) {
  std::mt19937 random(seed);
  program steps(length);
  for (program_step& step : steps) std::generate(step.begin(), step.end(), std::ref(random));
  return steps;
}

TEST(property, no_program_makes_blocks_overlap_or_streams_race) {
#if __has_include(<rapidcheck.h>)
  const std::string settings = "seed=1 max_size=400 max_success=" + std::to_string(repeats(25'000));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): set RC_PARAMS yourself for other seeds or longer runs
  setenv("RC_PARAMS", settings.c_str(), 0);
  const auto number = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0U, 1U << 24));
  const auto programs = rc::gen::container<program>(rc::gen::container<program_step>(number));
  EXPECT_TRUE(rc::check([&] { run_program(*programs); }));
#else
  // No package has RapidCheck for Windows. Only the shrinking is lost.
  for (std::uint32_t seed = 0; seed < 10 * repeats(25'000); ++seed)
    ASSERT_NO_THROW(run_program(random_program(seed, 1 + seed % 400))) << "seed " << seed;
#endif
}

// So many views that old ones must go: first with the host far ahead, and then with their work
// done.
TEST(property, no_program_loses_a_view_that_a_stream_or_a_graph_still_uses) {
  const device gpu = sim::make_device();
  const stream work = gpu.make_stream();
  pool memory(gpu, {.budget = 128 * mib});
  std::vector<buffer> slots(16);
  for (buffer& each : slots) each = memory.allocate(8 * mib, work);
  for (const int hole : {1, 3}) slots[hole].reset();
  work.synchronize();
  const sim::graph graph =
      sim::capture(work, [&] { work.fill(memory.allocate(16 * mib, work), 1); });
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same in each run
  for (int step = 0; step < 20'000; ++step) {
    buffer& slot = slots[random() % slots.size()];
    slot.reset();
    if (auto made = memory.try_allocate(1 + random() % (16 * mib), work))
      work.fill(slot = std::move(*made), 1);
    if (step > 10'000 && step % 100 == 0) work.synchronize();
  }
  sim::replay(work, graph);
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST(property, no_program_loses_a_view_that_a_stream_still_uses_after_its_end) {
  const device gpu = sim::make_device();
  const stream home = gpu.make_stream();
  const stream busy = gpu.make_stream();
  std::optional<stream> brief = gpu.make_stream();
  pool memory(gpu, {.budget = 128 * mib});
  std::vector<buffer> slots(16);
  for (buffer& each : slots) each = memory.allocate(8 * mib, busy);
  for (const int hole : {5, 9}) slots[hole].reset();
  busy.synchronize();
  buffer stitched = memory.allocate(16 * mib, home);
  ASSERT_EQ(memory.stats().stitched_blocks, 1U);
  stitched.used_on(*brief);
  brief->wait(home.record());
  brief->fill(stitched, 1);
  stitched.reset();
  home.synchronize();
  // The pieces are taken behind a wait, so no block names that stream any more.
  home.wait(brief->record());
  const std::array pieces{memory.allocate(8 * mib, home), memory.allocate(8 * mib, home)};
  brief.reset();
  memory.trim();
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): the same in each run
  for (int step = 0; step < 4000; ++step) {
    buffer& slot = slots[random() % slots.size()];
    slot.reset();
    if (auto made = memory.try_allocate(1 + random() % (16 * mib), busy)) slot = std::move(*made);
    if (step % 20 == 0) busy.synchronize();
  }
  EXPECT_THAT(faults_after_running(gpu), IsEmpty());
}

TEST(property, nor_does_the_failure_of_any_one_driver_call) {
  const std::size_t programs = repeats(250);
  std::size_t failures = 0;
  for (std::uint32_t seed = 0; seed < programs; ++seed) {
    const program steps = random_program(seed, 50);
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
