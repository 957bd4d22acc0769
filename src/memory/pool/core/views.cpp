#include "memory/pool/core/views.hpp"

#include <cassert>
#include <utility>

namespace weir::detail {

view_id view_cache::add(const std::vector<run>& pages, std::size_t page_count) {
  constexpr std::uint64_t made_up_addresses = std::uint64_t{1} << 53;  // no two recent ones overlap
  assert(find(pages) == no_view);
  stitched_view made{.pages = pages,
                     .address = made_up_addresses + bytes_ever_ % made_up_addresses,
                     .page_count = page_count};
  for (const run& each : pages) made.bytes += each.bytes.size();
  made.pieces.reserve(pages.size());
  auto slot = std::ranges::find_if(views_, [](const auto& each) { return each.pages.empty(); });
  if (slot == views_.end()) slot = views_.emplace(slot);
  const auto id = static_cast<view_id>(slot - views_.begin() + 1);
  by_pages_.emplace(pages, id);

  total_ = {total_.views + 1, total_.bytes + made.bytes, total_.pages + page_count};
  bytes_ever_ += made.bytes;
  *slot = std::move(made);
  return id;
}

void view_cache::occupy(view_id id, std::span<const block_id> pieces, extent block) noexcept {
  stitched_view& view = (*this)[id];
  assert(view.pieces.empty() && pieces.size() == view.pages.size() && !view.is_retired);
  view.pieces.assign(pieces.begin(), pieces.end());
  view.block = block;
}

void view_cache::vacate(view_id id) noexcept {
  (*this)[id].pieces.clear();
  (*this)[id].last_use = ++clock_;
}

void view_cache::retire(view_id id) noexcept {
  assert((*this)[id].pieces.empty());
  if (!std::exchange((*this)[id].is_retired, true)) by_pages_.erase((*this)[id].pages);
}

void view_cache::remove(view_id id) noexcept {
  assert(!(*this)[id].memory);
  retire(id);
  total_.remove((*this)[id]);
  (*this)[id] = {};
}

}  // namespace weir::detail
