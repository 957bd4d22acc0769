#pragma once

#include <cstddef>
#include <map>

#include "core/sizes.hpp"

namespace weir::detail {

/// Where the pages of one range begin and end. Addresses that have no larger page count as pages of
/// the smallest size.
class page_table {
 public:
  explicit page_table(std::size_t smallest_page) : smallest_(smallest_page) {}

  /// As `region::commit` cuts them.
  void add(extent pages, std::size_t page_bytes);
  /// The pages must have been added or `isolate`d as one stretch.
  void remove(extent pages) noexcept;
  /// Changes no page.
  void isolate(extent pages);

  [[nodiscard]] extent page_at(std::size_t offset) const;
  /// The pages that the bytes touch.
  [[nodiscard]] extent around(extent bytes) const {
    return {page_at(bytes.begin).begin, page_at(bytes.end - 1).end};
  }
  [[nodiscard]] std::size_t count(extent pages) const;

 private:
  struct stretch {
    std::size_t begin;
    std::size_t page_bytes;
  };

  std::size_t smallest_;
  std::map<std::size_t, stretch> by_end_;
};

}  // namespace weir::detail
