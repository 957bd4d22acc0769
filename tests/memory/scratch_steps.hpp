// The steps of a random program that use a scratchpad or a frame arena. Each leaves nothing live,
// and all its work unfinished.
#pragma once

#include <cstdint>
#include <vector>

#include <weir/weir.hpp>

namespace weir::test {

struct scratch_setting {
  const device& gpu;
  pool& from;
  memory kind;
  std::vector<stream> streams;  ///< The first is the one to allocate on.
  std::size_t typical_bytes;
};

void use_a_scratchpad(const scratch_setting& given, std::uint32_t seed);
void use_an_arena(const scratch_setting& given, std::uint32_t seed);

}  // namespace weir::test
