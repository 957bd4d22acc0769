// The replica's file. It is not touched until both trees are built and agree with the cache.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "sector/encoder.hpp"
#include "sector/task_threads.hpp"

namespace weir::detail {

/// A file of the right length is overwritten where it is wrong, in a second pass over the data.
/// Otherwise a draft gets the nodes at once, and takes the file's place in the end.
class replica_writer {
 public:
  /// The most nodes in a piece, so that it stays in a core's cache.
  static constexpr std::size_t piece_nodes = 8192;

  /// Takes the room for a draft at `destination`, unless there is a file to write `in_place`.
  replica_writer(const sector_layout& layout, encoder& source, const file& last_layer,
                 const path& destination, const file* in_place);

  /// The first pass. Any thread may bring any piece, once.
  void encode(const piece& part);
  /// The second. Calls `done` with counts of nodes. Afterwards the replica is on the disk.
  void write(task_threads& threads, const std::function<void(std::size_t)>& done);

 private:
  /// What the first pass has found in `stretch_nodes_` nodes.
  struct stretch {
    std::atomic<std::uint64_t> fingerprint{0};
    std::atomic<bool> must_be_written{false};
  };

  [[nodiscard]] std::uint64_t fingerprint_of(const piece& part) const;
  void write_stretch(std::size_t index) const;

  const sector_layout& layout_;
  encoder& source_;
  const file& last_layer_;
  const file* in_place_;
  std::optional<draft_file> draft_;
  std::size_t stretch_nodes_;
  std::vector<stretch> stretches_;
};

}  // namespace weir::detail
