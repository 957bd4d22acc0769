#pragma once

#include <cstddef>
#include <vector>

#include "blocks/block.hpp"
#include "device/page_table.hpp"

namespace weir::detail {

/// The pages of all a pool's ranges.
class page_layout {
 public:
  explicit page_layout(std::size_t smallest_page) : plain_(smallest_page) {}

  const page_table& operator[](segment_id id) const {
    return id < tables_.size() ? tables_[id] : plain_;
  }

  page_table& change(segment_id id) {
    if (id >= tables_.size()) tables_.resize(id + 1, plain_);
    return tables_[id];
  }

 private:
  page_table plain_;
  std::vector<page_table> tables_;
};

}  // namespace weir::detail
