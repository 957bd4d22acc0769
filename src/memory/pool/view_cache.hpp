#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "blocks/block.hpp"
#include "device/graphs.hpp"

namespace weir::detail {

/// Whole pages of one of a pool's ranges.
struct page_run {
  segment_id segment = 0;
  std::size_t begin = 0;
  std::size_t end = 0;

  auto operator<=>(const page_run&) const = default;
};

/// Counts a pool's views from 1. It fits beside a stream's id in an `allocation`.
using view_id = std::uint16_t;
inline constexpr view_id no_view = 0;

/// Pages from several places, mapped once more at addresses of their own. A block in it reaches
/// from its first page into its last, so it has at most one at a time.
struct stitched_view {
  std::vector<page_run> pages;
  std::unique_ptr<region> memory;  ///< Null for an id that can be used again.
  std::size_t bytes = 0;
  std::size_t page_count = 0;
  /// For back ends that hide addresses. No two recent views overlap.
  std::uint64_t made_up_address = 0;
  std::uint64_t last_use = 0;
  /// While it has a block: the live blocks under that, at the pages' first addresses.
  std::vector<block_id> pieces;
  extent block;
  std::weak_ptr<const graph_state> graph{};  ///< Which has its addresses, also without a block.
  bool is_asleep = false;                    ///< It has no pages.

  [[nodiscard]] bool may_be_replayed() const {
    const auto user = graph.lock();
    return user && !user->has_ended();
  }
  /// It may go once the work on its last block is done.
  [[nodiscard]] bool is_spare() const { return pieces.empty() && !may_be_replayed(); }
};

/// Regions that must be let go of without the pool's lock.
using region_list = std::vector<std::unique_ptr<region>>;

/// A pool's views, by their pages. A frame that repeats finds them all again.
class view_cache {
 public:
  /// What the views may take up.
  struct bounds {
    std::size_t views;
    std::size_t bytes;
    std::size_t pages;
  };

  stitched_view& operator[](view_id id) { return views_[id - 1]; }
  const stitched_view& operator[](view_id id) const { return views_[id - 1]; }
  [[nodiscard]] bool is_within(const bounds& most) const {
    return by_pages_.size() <= most.views && bytes_ <= most.bytes && page_count_ <= most.pages;
  }
  [[nodiscard]] std::size_t mapped_pages() const { return page_count_; }
  /// Counts the times that a view has lost its block.
  [[nodiscard]] std::uint64_t clock() const { return clock_; }

  [[nodiscard]] view_id find(const std::vector<page_run>& pages) const;
  /// It takes `memory` unless it throws.
  view_id add(const std::vector<page_run>& pages, std::size_t page_count,
              std::unique_ptr<region>& memory);
  void occupy(view_id id, const std::vector<block_id>& pieces, extent block) noexcept;
  /// The view's block has been freed.
  void vacate(view_id id) noexcept;

  /// Takes out the views that have any of these pages, which are all free.
  region_list take_those_with(const page_run& pages);
  /// Takes out views that were last used by then, the oldest first, until the rest is within
  /// `most`.
  region_list take_oldest(std::uint64_t used_by, const bounds& most);

  [[nodiscard]] std::vector<view_id> ids() const {
    std::vector<view_id> all;
    for (const auto& [pages, id] : by_pages_) all.push_back(id);
    return all;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const auto& [pages, id] : by_pages_) visit((*this)[id]);
  }

 private:
  std::unique_ptr<region> take(view_id id) noexcept;

  std::deque<stitched_view> views_;
  std::map<std::vector<page_run>, view_id> by_pages_;
  std::size_t bytes_ = 0;
  std::size_t page_count_ = 0;
  std::uint64_t clock_ = 0;
  std::uint64_t bytes_ever_ = 0;
};

}  // namespace weir::detail
