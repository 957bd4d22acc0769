#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/sizes.hpp"

namespace weir::detail {

/// What `PYTORCH_ALLOC_CONF` changes in PyTorch's caching allocator.
struct torch_settings {
  static constexpr std::uint64_t no_limit = UINT64_MAX;

  bool expandable_segments = false;
  std::uint64_t max_split_bytes = no_limit;
  std::uint64_t max_non_split_rounding_bytes = 20 * mib;
  std::uint64_t large_segment_bytes = 20 * mib;
  /// For requests below 2 MiB, below 4 MiB, and so on.
  std::array<std::uint32_t, 16> power2_divisions{};
  /// PyTorch collects only if `memory_fraction` is below 1.
  double collection_threshold = 0;
  double memory_fraction = 1;

  /// Throws `weir::invalid_argument` for what PyTorch refuses, or what the model does not have.
  static torch_settings parse(std::string_view text);
  /// Empty for the defaults.
  [[nodiscard]] std::string text() const;
  bool operator==(const torch_settings&) const = default;
};

}  // namespace weir::detail
