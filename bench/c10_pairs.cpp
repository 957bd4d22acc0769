// Allocates and frees through whichever CUDA allocator PyTorch has. gpu_footprint.py compiles it.

#include <c10/cuda/CUDACachingAllocator.h>

#include <array>
#include <chrono>
#include <random>

/// For a warm allocation and its free, among 256 live blocks of 512 B to 16 MiB.
extern "C" [[gnu::visibility("default")]] double nanoseconds_for_a_pair() {
  constexpr int pairs = 200'000;
  c10::Allocator& allocator = *c10::GetAllocator(c10::kCUDA);
  double best = 1e9;
  for (int round = 0; round < 8; ++round) {
    std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): each round is the same
    std::array<c10::DataPtr, 256> live;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < pairs; ++i) {
      const std::size_t choice = random();
      c10::DataPtr& slot = live.at(choice % live.size());
      slot.clear();
      slot = allocator.allocate((1 + (choice >> 8) % 4) << (9 + (choice >> 10) % 14));
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count() / pairs);
  }
  return best;
}
