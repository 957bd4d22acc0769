// Tells from its contents what a block of a replica or of data holds.
//
// A replica's node is the data's plus its key, which is the last layer's label. Data has the top
// two bits of every node clear. Labels do too, and are otherwise random and independent of the
// data.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "sector/file.hpp"
#include "sector/layout.hpp"

namespace weir::detail {

using nodes = std::span<const node>;

/// Room for nodes, which is not cleared.
class node_buffer {
 public:
  explicit node_buffer(std::size_t count) : start_(new node[count]), count_(count) {}

  [[nodiscard]] std::span<node> all() const { return {start_.get(), count_}; }

 private:
  std::unique_ptr<node[]> start_;  // NOLINT(modernize-avoid-c-arrays): a vector would clear it
  std::size_t count_;
};

/// Throws `weir::invalid_argument` unless the nodes that were read from `first` on are in the
/// field.
void check_in_field(const file& source, nodes read, std::size_t first);

/// Whether the block is data, and no part of it has been encoded.
bool is_unsealed(const sector_layout& layout, nodes block, nodes keys);
/// Whether the block is the encoding of some data. Data with nothing but large nodes passes too.
bool could_be_sealed(nodes block, nodes keys);
/// Whether the block is another sector's data or replica, and not a damaged copy of this one's.
bool is_of_another_sector(nodes block, nodes data, nodes keys);

}  // namespace weir::detail
