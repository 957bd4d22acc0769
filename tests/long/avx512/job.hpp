#pragma once

#include <array>
#include <cstdint>

namespace weir::test {

/// Hashes for the guest to do, and their digests. It has no heap with which to make the steps.
struct alignas(16) guest_job {
  static constexpr std::size_t count = 37;

  std::array<unsigned, 28'000> steps;
  std::array<unsigned, count * 11 * 8> in;
  std::array<unsigned, count * 8> digests;
  std::uint32_t arity;
  bool is_for_ifma;
};

static_assert(sizeof(guest_job) <= 128 << 10, "Bochs loads no more of a file");

}  // namespace weir::test
