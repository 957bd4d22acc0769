#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "blocks/block.hpp"
#include "core/wait_table.hpp"

namespace weir::detail {

/// A stream's number in one pool. It is also the shelf that holds the stream's frees.
using stream_id = shelf_id;
inline constexpr stream_id no_stream = shelf::idle;

/// A point in one stream's work. A pool forgets a stream only when all its marks have passed, and
/// the serial then tells them from those of the next stream with that id.
struct mark {
  stream_id stream = no_stream;
  std::uint32_t serial = 0;
  epoch until = 0;
};

/// What must finish first: for a block, a view or a plan. It has one mark for each stream, and
/// keeps its storage when it is cleared.
class after {
 public:
  [[nodiscard]] auto begin() const { return marks_.begin(); }
  [[nodiscard]] auto end() const { return marks_.end(); }
  [[nodiscard]] auto begin() { return marks_.begin(); }
  [[nodiscard]] auto end() { return marks_.end(); }
  [[nodiscard]] bool empty() const { return marks_.empty(); }
  [[nodiscard]] std::size_t size() const { return marks_.size(); }

  /// Returns whether its stream is new here.
  bool add(const mark& added) {
    const auto known = std::ranges::find(marks_, added.stream, &mark::stream);
    if (known == marks_.end()) return marks_.push_back(added), true;
    if (std::pair(added.serial, added.until) > std::pair(known->serial, known->until))
      *known = added;
    return false;
  }

  /// So that a free can add that many without the heap.
  void reserve_more(std::size_t count) { marks_.reserve(marks_.size() + count); }
  void clear() { marks_.clear(); }
  template <class Drops>
  void drop_if(Drops drops) {
    std::erase_if(marks_, drops);
  }

 private:
  std::vector<mark> marks_;
};

}  // namespace weir::detail
