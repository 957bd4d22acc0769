#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include <weir/pool.hpp>

#include "trace/read/trace.hpp"

namespace weir::detail {

struct replay_options {
  std::optional<std::size_t> budget_bytes = std::nullopt;
  /// A block that the device cannot hold goes to the host.
  bool spill = false;
  /// Fill each block through its stream, and check it before the free.
  bool verify = false;
  bool keep_placements = false;
  /// While verifying, gets the share of the bytes that has been filled.
  std::function<void(double)> progress = nullptr;
};

/// Where one of the trace's operations landed.
struct block_position {
  std::size_t segment = 0;  ///< Numbered in order of first use.
  std::size_t offset = 0;
};

struct replay_result {
  /// After one pass from an empty pool.
  pool_stats stats;
  /// That pass, growth included. Not known if it also verified or kept placements.
  std::optional<double> first_pass_ns_per_operation;
  /// Further passes through the grown pool.
  std::optional<double> ns_per_operation;
  std::vector<block_position> placements;
};

class over_budget : public error {
 public:
  using error::error;
};

/// Throws `over_budget`, or another `weir::error` if the trace does not fit the device, the device
/// fails or verification does.
replay_result replay(const trace& recorded, const device& on, const replay_options& options = {});

}  // namespace weir::detail
