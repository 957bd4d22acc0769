// Holds a sample of what a device has hashed to the plain hash, on the host.
#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "sector/blocks.hpp"

namespace weir::detail {

/// Nodes of one row of a base tree, from index `first` on.
struct tree_part {
  tree_kind kind;
  std::size_t row;
  std::size_t first;
  nodes made;
};

/// Gets the parts of each base tree in the order of their making. Each check throws `weir::error`.
class spot_checks {
 public:
  spot_checks(const sector_layout& layout, std::string device_name);

  /// One column of a batch. `labels` has the batch's nodes of each layer in turn.
  void check_columns(nodes labels, const tree_part& digests);
  /// Checks the node of this part that was chosen from the row below, and may choose one above.
  void check(const tree_part& part);
  [[noreturn]] void report_mismatch(const std::string& what) const;

 private:
  struct expectation {
    std::size_t index;
    node value;
  };

  std::optional<expectation>& expected(tree_kind kind, std::size_t row);

  const sector_layout& layout_;
  std::string device_name_;
  std::mt19937_64 random_{std::random_device()()};
  std::vector<std::optional<expectation>> expected_;
};

}  // namespace weir::detail
