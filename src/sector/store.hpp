// All the files of one run.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "sector/audit.hpp"
#include "sector/replica.hpp"

namespace weir::detail {

class sector_store {
 public:
  /// Locks the folder and opens the inputs. It writes nothing, and throws `weir::invalid_argument`
  /// for an input that is missing or of the wrong size.
  sector_store(const sector_layout& layout, const path& cache, const path& replica,
               const std::optional<path>& data);

  /// Takes the room for every output.
  void prepare();

  [[nodiscard]] const file& layer(std::size_t index) const { return layers_[index]; }
  [[nodiscard]] const replica_store& replica() const { return replica_; }
  [[nodiscard]] stored_tree tree(tree_kind kind, std::size_t base_tree) const;

  /// Gives the outputs their names, and `p_aux` last.
  void publish(const node& comm_c, const node& comm_r_last);

 private:
  const sector_layout& layout_;
  path cache_;
  file lock_;
  std::vector<file> layers_;
  replica_store replica_;
  std::deque<draft_file> trees_;  // the two of each base tree together
};

}  // namespace weir::detail
