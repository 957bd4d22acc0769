// weir_soak DEVICE OPERATIONS [SEED]: eight threads allocate, fill, check and free on one pool that
// is often full, over sixteen streams that come and go, among graphs, shared blocks, spilling,
// scratchpads, stalls and failing calls. Now and then the pool sleeps, or makes way for one of
// another scale.

#include <malloc.h>
#include <unistd.h>

#include <condition_variable>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <thread>

#include "worker.hpp"

namespace weir::test::soak {
namespace {

constexpr std::size_t thread_count = 8;
constexpr std::size_t parts = 10;

struct footprint {
  std::size_t resident_bytes;
  std::size_t heap_bytes;
  std::ptrdiff_t open_files;
};

footprint of_this_process() {
  malloc_trim(0);
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE)),
          mallinfo2().uordblks + mallinfo2().hblkhd,
          std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
}

/// Ends the process if no operation is done for two minutes.
std::jthread watch_for_hangs(const tally& seen) {
  return std::jthread([&](const std::stop_token& stop) {
    std::mutex unused;
    std::unique_lock lock(unused);
    for (std::size_t before = SIZE_MAX; !stop.stop_requested();) {
      if (std::exchange(before, seen.operations) == seen.operations) {
        std::fputs("weir_soak: it hangs\n", stderr);
        std::abort();
      }
      std::condition_variable_any().wait_for(lock, stop, std::chrono::minutes(2),
                                             [] { return false; });
    }
  });
}

void run_a_part(world& shared, std::vector<worker>& workers, std::size_t end, std::size_t round,
                randomness& random) {
  for (shared.start_a_pool(random); shared.seen.operations < end;) {
    std::vector<std::jthread> threads;
    threads.reserve(workers.size());
    for (worker& each : workers) threads.emplace_back([&] { each.run(round / thread_count); });
    threads.clear();
    if (random() % 2 == 0) shared.sleep_and_wake();
    if (random() % 2 == 0) shared.start_a_pool(random);
  }
  for (worker& each : workers) each.let_go_of_all();
}

void print_tally(const std::string& name, const tally& seen, std::size_t leaked) {
  std::printf("%s: %zu operations, %zu blocks checked, %zu corrupt, %zu bytes leaked\n",
              name.c_str(), seen.operations.load(), seen.blocks_checked.load(), seen.corrupt.load(),
              leaked);
  std::printf("  blocks: %zu stitched, %zu guarded, %zu shared, %zu refused\n",
              seen.stitched.load(), seen.guarded.load(), seen.shared.load(), seen.refusals.load());
  std::printf("  %zu moves, %zu scratchpads\n", seen.moves.load(), seen.scratchpads.load());
  std::printf("  %zu streams, %zu stalls, %zu graphs, %zu sleeps, %zu failed calls\n",
              seen.streams.load(), seen.stalls.load(), seen.graphs.load(), seen.sleeps.load(),
              seen.failures.load());
}

bool survives(const std::string& name, std::size_t operations, std::uint64_t seed) {
  world shared(name == "sim" ? sim::make_device({.page_bytes = 64 * kib, .seed = seed})
                             : open(name));
  const std::jthread watch = watch_for_hangs(shared.seen);
  randomness random(seed);
  std::vector<worker> workers;
  while (workers.size() < thread_count) workers.emplace_back(shared, random());
  std::vector<footprint> after;
  std::size_t leaked = 0;
  while (after.size() < parts && leaked == 0) {
    run_a_part(shared, workers, operations * (after.size() + 1) / parts,
               std::clamp<std::size_t>(operations / 50, thread_count, 40'000), random);
    leaked = shared.leaked_bytes();
    after.push_back(of_this_process());
  }
  if (shared.simulated) {
    for (const std::string& fault : sim::faults(shared.gpu)) {
      std::puts(fault.c_str());
      ++shared.seen.corrupt;
    }
  }
  print_tally(name, shared.seen, leaked);
  std::printf("  MiB resident, MiB of heap and open files, with all freed after each tenth:");
  for (const auto& [resident, heap, files] : after)
    std::printf(" %zu/%.1f/%td", resident / mib, static_cast<double>(heap) / mib, files);
  std::puts("");
  if (leaked != 0) return false;
  // A short run is still warming up.
  const bool flat = operations < 10'000'000 ||
                    (after.back().resident_bytes < after[1].resident_bytes + 32 * mib &&
                     after.back().heap_bytes < after[1].heap_bytes + 2 * mib &&
                     after.back().open_files <= after[1].open_files);
  return shared.seen.blocks_checked != 0 && shared.seen.corrupt == 0 && flat &&
         !testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed();
}

}  // namespace
}  // namespace weir::test::soak

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: weir_soak DEVICE OPERATIONS [SEED]");
  const std::uint64_t seed = argc > 3 ? std::stoull(argv[3]) : 1;
  return weir::test::soak::survives(argv[1], std::stoull(argv[2]), seed) ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_soak: %s\n", failure.what());
  return 1;
}
