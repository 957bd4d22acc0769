#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "memory/pool/core/after.hpp"

namespace weir::detail {

class region;

/// Counts a pool's views from 1. It fits beside a stream's id in an `allocation`.
using view_id = std::uint16_t;
inline constexpr view_id no_view = 0;

/// Pages from several places, mapped once more at addresses of their own. A block in it reaches
/// from its first page into its last, so it has at most one at a time.
struct stitched_view {
  std::vector<run> pages{};          ///< Empty for an id that can be used again.
  std::shared_ptr<region> memory{};  ///< Null while a thread maps it, or gives it up.
  std::uint64_t address = 0;         ///< Made up where the back end hides addresses.
  std::size_t bytes = 0;
  std::size_t page_count = 0;
  /// While it has a block: the live blocks under that, at the pages' first addresses.
  std::vector<block_id> pieces{};
  extent block{};
  after users{};  ///< Of the blocks that it has had.
  std::uint64_t last_use = 0;
  bool is_asleep = false;   ///< It has no pages.
  bool is_retired = false;  ///< No block gets it again.
};

/// A pool's views, by their pages. A frame that repeats finds them all again.
class view_cache {
 public:
  /// What views take up.
  struct amounts {
    std::size_t views = 0;
    std::size_t bytes = 0;
    std::size_t pages = 0;

    [[nodiscard]] bool is_within(const amounts& most) const {
      return views <= most.views && bytes <= most.bytes && pages <= most.pages;
    }
    void remove(const stitched_view& gone) {
      *this = {views - 1, bytes - gone.bytes, pages - gone.page_count};
    }
  };

  stitched_view& operator[](view_id id) { return views_[id - 1]; }
  const stitched_view& operator[](view_id id) const { return views_[id - 1]; }
  [[nodiscard]] const amounts& total() const { return total_; }

  [[nodiscard]] view_id find(const std::vector<run>& pages) const {
    const auto found = by_pages_.find(pages);
    return found != by_pages_.end() ? found->second : no_view;
  }

  /// It has no memory yet.
  view_id add(const std::vector<run>& pages, std::size_t page_count);
  void occupy(view_id id, std::span<const block_id> pieces, extent block) noexcept;
  void vacate(view_id id) noexcept;
  void retire(view_id id) noexcept;
  /// Its memory must have gone.
  void remove(view_id id) noexcept;

  /// Calls `visit(id, view)` for each, also those that are retired.
  template <class Visit>
  void for_each(Visit visit) const {
    view_id id = no_view;
    for (const stitched_view& each : views_) {
      if (++id; !each.pages.empty()) visit(id, each);
    }
  }

 private:
  struct by_offsets {
    bool operator()(const std::vector<run>& a, const std::vector<run>& b) const {
      const auto key = [](const run& each) {
        return std::tuple(each.segment, each.bytes.begin, each.bytes.end);
      };
      return std::ranges::lexicographical_compare(a, b, {}, key, key);
    }
  };

  std::deque<stitched_view> views_;
  std::map<std::vector<run>, view_id, by_offsets> by_pages_;
  amounts total_;
  std::uint64_t clock_ = 0;
  std::uint64_t bytes_ever_ = 0;
};

}  // namespace weir::detail
