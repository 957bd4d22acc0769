#include "memory/pool/view_cache.hpp"

#include <algorithm>
#include <cassert>

namespace weir::detail {

view_id view_cache::find(const std::vector<page_run>& pages) const {
  const auto found = by_pages_.find(pages);
  return found != by_pages_.end() ? found->second : no_view;
}

view_id view_cache::add(const std::vector<page_run>& pages, std::size_t page_count,
                        std::unique_ptr<region>& memory) {
  constexpr std::uint64_t made_up_addresses = std::uint64_t{1} << 53;
  assert(find(pages) == no_view);
  stitched_view made{.pages = pages,
                     .memory = nullptr,
                     .bytes = memory->reserved_bytes(),
                     .page_count = page_count,
                     .made_up_address = made_up_addresses + bytes_ever_ % made_up_addresses,
                     .pieces = {},
                     .block = {}};
  made.pieces.reserve(pages.size());
  auto slot = std::find_if(views_.begin(), views_.end(), [](auto& each) { return !each.memory; });
  if (slot == views_.end()) slot = views_.emplace(slot);
  const auto id = static_cast<view_id>(slot - views_.begin() + 1);
  by_pages_.emplace(pages, id);

  made.memory = std::move(memory);
  bytes_ += made.bytes;
  bytes_ever_ += made.bytes;
  page_count_ += page_count;
  *slot = std::move(made);
  return id;
}

void view_cache::occupy(view_id id, const std::vector<block_id>& pieces, extent block) noexcept {
  stitched_view& view = (*this)[id];
  assert(view.pieces.empty() && pieces.size() == view.pages.size());
  view.pieces.assign(pieces.begin(), pieces.end());
  view.block = block;
}

void view_cache::vacate(view_id id) noexcept {
  (*this)[id].pieces.clear();
  (*this)[id].last_use = ++clock_;
}

std::unique_ptr<region> view_cache::take(view_id id) noexcept {
  stitched_view& gone = (*this)[id];
  assert(gone.pieces.empty());
  by_pages_.erase(gone.pages);
  bytes_ -= gone.bytes;
  page_count_ -= gone.page_count;
  return std::move(gone.memory);
}

region_list view_cache::take_those_with(const page_run& pages) {
  const auto overlaps = [&](const page_run& part) {
    return part.segment == pages.segment && part.begin < pages.end && pages.begin < part.end;
  };
  std::vector<view_id> ids;
  for (const auto& [parts, id] : by_pages_) {
    if (std::any_of(parts.begin(), parts.end(), overlaps)) ids.push_back(id);
  }
  region_list gone;
  gone.reserve(ids.size());
  for (const view_id id : ids) gone.push_back(take(id));
  return gone;
}

region_list view_cache::take_oldest(std::uint64_t used_by, const bounds& most) {
  std::vector<std::pair<std::uint64_t, view_id>> unused;
  for (const auto& [parts, id] : by_pages_) {
    const stitched_view& each = (*this)[id];
    if (each.is_spare() && each.last_use <= used_by) unused.emplace_back(each.last_use, id);
  }
  std::sort(unused.begin(), unused.end());
  region_list gone;
  gone.reserve(unused.size());
  for (auto each = unused.begin(); each != unused.end() && !is_within(most); ++each)
    gone.push_back(take(each->second));
  return gone;
}

}  // namespace weir::detail
