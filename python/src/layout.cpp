#include "layout.hpp"

#include <algorithm>
#include <unordered_set>

namespace weir::python {
namespace {

using namespace detail;

std::uintptr_t address_of(const offset_allocator& blocks, block_id id) {
  return blocks.segments()[blocks[id].segment].address + blocks[id].offset;
}

}  // namespace

std::vector<stretch> layout_of(const pool_parts& pool) {
  std::vector<stretch> all;
  std::unordered_set<block_id> pieces;
  pool.source->views().for_each([&](const stitched_view& view) {
    if (view.pieces.empty()) return;
    all.push_back({view.memory->address() + view.block.begin, view.block.size(), true, nullptr});
    pieces.insert(view.pieces.begin(), view.pieces.end());
  });
  pool.blocks.for_each([&](block_id id) {
    const block& each = pool.blocks[id];
    if (!each.has_memory() || pieces.contains(id)) return;
    const void* const owner = each.has_owner() ? pool.order.streams()[each.owner()].graph : nullptr;
    all.push_back({address_of(pool.blocks, id), each.size, each.shelf == shelf::live, owner});
  });
  std::sort(all.begin(), all.end(),
            [](const stretch& a, const stretch& b) { return a.address < b.address; });
  return all;
}

bool change_log::note(const pool_event& event) noexcept try {
  if (event.what == pool_event::held || event.what == pool_event::released) {
    changes.push_back({event.what == pool_event::held, event.memory->address() + event.bytes.begin,
                       event.bytes.size()});
  }
  if (event.view == nullptr) return true;
  const bool is_new = event.what == pool_event::allocated;
  const change whole{is_new, event.memory->address() + event.bytes.begin, event.bytes.size()};
  if (!is_new) changes.push_back(whole);
  for (const block_id id : event.view->pieces)
    changes.push_back({!is_new, address_of(blocks_, id), blocks_[id].size});
  if (is_new) changes.push_back(whole);
  return true;
} catch (const std::bad_alloc&) {
  return true;
}

}  // namespace weir::python
