#pragma once

#include <array>
#include <cstddef>
#include <string>

#include <weir/error.hpp>
#include <weir/span.hpp>

namespace weir::detail {

/// Where spilled buffers go: host memory that kernels work on. Unlike `memory::mapped` the host
/// never touches it, so it is reused in stream order and needs no address there.
inline constexpr auto spill_memory = static_cast<memory>(255);

/// Below `memory_kinds`. Throws `weir::invalid_argument` for a value that is no public kind.
inline std::size_t index_of(memory kind) {
  const auto index = static_cast<std::size_t>(kind);
  if (index >= memory_kinds)
    throw invalid_argument(std::to_string(index) + " is no kind of memory");
  return index;
}

inline const char* name_of(memory kind) {
  constexpr std::array<const char*, memory_kinds> names{"device", "pinned", "mapped", "managed",
                                                        "host"};
  return names[index_of(kind)];
}

}  // namespace weir::detail
