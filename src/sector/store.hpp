// All the files of one run.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "sector/build.hpp"
#include "sector/layers.hpp"
#include "sector/replica.hpp"

namespace weir::detail {

/// Nothing that has a name changes before `publish`.
class sector_store {
 public:
  /// Locks the folder and opens the inputs. Throws `weir::invalid_argument` for one that is missing
  /// or of the wrong size.
  explicit sector_store(const sector_job& job);

  /// Takes the room for every output.
  void prepare();

  /// The trees that this run builds.
  [[nodiscard]] std::span<const tree_kind> kinds() const;
  /// None if it builds only tree-r-last.
  [[nodiscard]] const std::vector<file>& layers() const { return layers_; }
  void read_layer(std::size_t index, std::span<node> to, std::size_t first) const;
  [[nodiscard]] const file& tree(tree_kind kind, std::size_t base_tree) const;

  /// Gives the replica's nodes from `first` on, as they are to be. `keys` is room for those of the
  /// last layer, which it reads too. Any thread may ask for any piece, once.
  void read_leaves(std::size_t first, std::span<node> keys, std::span<node> leaves);

  /// The tree's root. Throws `weir::invalid_argument` if the cache knows another one.
  [[nodiscard]] node checked_root(tree_kind kind) const;
  /// Writes the replica, and gives the other outputs their names: `p_aux` last.
  void publish(const sector_result& made, task_threads& threads,
               const std::function<void(std::size_t)>& done);

 private:
  void open_for_sealing();
  void refuse_confused_paths() const;
  void spare_the_page_cache();

  const sector_job& job_;
  const sector_layout& layout_;
  file lock_;
  std::vector<file> layers_;
  std::optional<zero_check> refuse_zeros_;
  data_copies copies_;
  path destination_;  // the replica's, absolute and without links
  std::optional<file> replica_;
  std::optional<earlier_results> earlier_;
  std::unique_ptr<encoder> encoder_;

  std::optional<replica_writer> writer_;
  std::array<std::deque<draft_file>, tree_kinds.size()> trees_;
  std::optional<draft_file> t_aux_;
  std::optional<draft_file> p_aux_;
};

}  // namespace weir::detail
