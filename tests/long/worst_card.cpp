// weir_worst_card ROUNDS: mutates jobs of each family towards those for which weir needs the most
// beside PyTorch's allocator, and prints how far that gets.
//
// Its worst jobs have blocks of 10 to 25 MiB that just miss a multiple of 2 MiB, and free every
// other one. Pages of 2 MiB then lose over 2% under any allocator, and which loses less is chance.

#include <algorithm>
#include <cstdio>
#include <string>

#include "core/sizes.hpp"
#include "memory/jobs.hpp"

namespace {

using namespace weir::test;

/// weir's smallest card, less 64 MiB, over PyTorch's.
double ratio_of(const job& blocks) {
  const weir::detail::trace calls = trace_of(blocks);
  return static_cast<double>(
             weir::detail::excess(smallest_card_on_weir(calls), 64 * weir::detail::mib)) /
         static_cast<double>(smallest_card_on_pytorch(calls));
}

}  // namespace

int main(int argc, char** argv) try {
  constexpr std::uint64_t starts = 6;
  const int rounds = argc > 1 ? std::stoi(argv[1]) : 60;
  double worst = 0;
  for (const job_family& family : job_families) {
    std::printf("%14s", family.name.data());
    for (std::uint64_t seed = 0; seed < starts; ++seed) {
      std::mt19937_64 random(seed);
      job best = family.make(seed);
      double ratio = ratio_of(best);
      for (int round = 0; round < rounds; ++round) {
        job next = mutated(best, random);
        const double its = ratio_of(next);
        if (its < ratio) continue;
        best = std::move(next);
        ratio = its;
      }
      std::printf(" %.3f", ratio);
      worst = std::max(worst, ratio);
    }
    std::printf("\n");
    std::fflush(stdout);
  }
  std::printf("at worst %.3f\n", worst);
  return worst <= 1.08 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "weir_worst_card: %s\n", failure.what());
  return 2;
}
