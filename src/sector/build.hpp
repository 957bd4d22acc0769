// Filecoin's PreCommit2: from a sector's layers and data to its replica and trees.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "sector/layout.hpp"

namespace weir::detail {

/// The replica is written in a second pass, unless it is new or right already.
enum class sector_pass { hashing, encoding };

struct sector_job {
  sector_layout layout;
  std::filesystem::path cache;
  std::filesystem::path replica;
  /// Without it, the data is tree-d's, or else the replica's.
  std::optional<std::filesystem::path> data = std::nullopt;
  /// What tree-d's root must be, if the cache has one.
  std::optional<node> comm_d = std::nullopt;
  /// Builds only tree-r-last, of the replica as it is.
  bool tree_r_only = false;
  /// For the device and pinned memory of all devices together.
  std::optional<std::size_t> budget_bytes = std::nullopt;
  /// Larger inputs do not stay in the page cache. The default is half of the host's memory.
  std::optional<std::size_t> page_cache_bytes = std::nullopt;
  /// Gets the nodes that are done in a pass, from one thread at a time. It may throw to end the
  /// run.
  std::function<void(sector_pass, std::size_t)> progress = nullptr;
};

/// Throws `weir::invalid_argument` if the cache has a layer more than the layout. Call it where the
/// count was not given, since the wrong last layer would make a wrong replica.
void refuse_further_layers(const sector_job& job);

/// The stages overlap, and each is summed over the devices.
struct stage_seconds {
  double reading = 0;
  double waiting_for_the_device = 0;
  double checking = 0;
  double writing = 0;
};

struct sector_result {
  node comm_c{};  ///< 0 for tree-r-last alone, as is `comm_r`.
  node comm_r_last{};
  node comm_r{};
  std::size_t hashes = 0;
  stage_seconds spent;
  std::size_t batch_columns = 0;  ///< The smallest of any device.
  std::size_t peak_held_bytes = 0;
  std::size_t driver_allocations = 0;
  std::size_t memory_calls = 0;
};

/// Throws `weir::invalid_argument` for bad input, and has then changed no file. After a
/// `weir::error`, or if the process is killed, the same job can be run again.
sector_result build_sector(const sector_job& job, const std::vector<poseidon::hasher>& devices);

}  // namespace weir::detail
