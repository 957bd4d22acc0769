// Filecoin's PreCommit2: from a sector's layers and data to its replica and trees.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "sector/layout.hpp"

namespace weir::detail {

struct sector_job {
  sector_layout layout;
  std::filesystem::path cache;
  std::filesystem::path replica;
  /// Without it, the replica is encoded in place.
  std::optional<std::filesystem::path> data = std::nullopt;
  /// For the device and pinned memory of all devices together.
  std::optional<std::size_t> budget_bytes = std::nullopt;
  /// Gets the columns that are done, from one thread at a time.
  std::function<void(std::size_t)> progress = nullptr;
};

/// The stages overlap, and each is summed over the devices.
struct stage_seconds {
  double reading = 0;
  double waiting_for_the_device = 0;
  double checking = 0;
  double writing = 0;
};

struct sector_result {
  node comm_c{};
  node comm_r_last{};
  node comm_r{};
  stage_seconds spent;
  std::size_t batch_columns = 0;  ///< The smallest of any device.
  std::size_t peak_held_bytes = 0;
  std::size_t driver_allocations = 0;
};

/// Throws `weir::invalid_argument` for bad input, and else `weir::error`. After either, or if the
/// process is killed, the same job can be run again.
sector_result build_sector(const sector_job& job, const std::vector<poseidon::hasher>& devices);

}  // namespace weir::detail
