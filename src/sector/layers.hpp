#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sector/blocks.hpp"
#include "sector/file.hpp"

namespace weir::detail {

/// Refuses layers that a crash or a cut copy has left partly zeros, since the replica would have
/// plain data there. Labels are hashes, so real layers have no zeros at all. Those of a trial have
/// nothing else.
class zero_check {
 public:
  explicit zero_check(const std::vector<file>& layers);

  /// `first` is a multiple of 16 nodes. Throws `weir::invalid_argument`.
  void operator()(const file& layer, nodes read, std::size_t first) const;

 private:
  bool expects_labels_ = false;
};

}  // namespace weir::detail
