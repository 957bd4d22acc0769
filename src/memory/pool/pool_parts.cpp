#include "memory/pool/pool_parts.hpp"

#include <chrono>

#include "core/invariant.hpp"
#include "os/host_pages.hpp"

namespace weir::detail {

std::vector<run> pool_parts::place_of(const allocation& held) const {
  if (held.pool == nullptr) return {};
  const block_id first = held.block();
  const block& its = blocks[first];
  if (its.shelf != shelf::live) return {};
  if (view_of(held) != no_view) {
    const stitched_view& view = source->views()[view_of(held)];
    if (view.memory.get() != held.base || view.block.begin != held.offset) return {};
  } else if (its.offset != held.offset || blocks.segments()[its.segment].memory != held.base) {
    return {};
  }
  std::vector<run> places;
  for (const block_id id : blocks_of(held, first)) places.push_back(whole_block(blocks, id));
  return places;
}

pool_event pool_parts::event_of(pool_event::kind what, const allocation& held, stream_id on) const {
  const block& first = blocks[held.block()];
  const stitched_view* const view =
      view_of(held) != no_view ? &source->views()[view_of(held)] : nullptr;
  return {what,
          first.segment,
          view != nullptr ? view->block : first.bytes(),
          held.base,
          held.block(),
          held.size,
          order.streams()[on].stream.get(),
          view};
}

bool pool_parts::sleeps(const allocation& held) const {
  const block_id first = held.block();
  const std::span<const block_id> all = blocks_of(held, first);
  return std::any_of(all.begin(), all.end(), [&](block_id id) {
    return source->sleeping().overlaps(whole_block(blocks, id));
  });
}

void pool_parts::free_asleep(const allocation& held) noexcept {
  gaps->stop();
  observers.note(event_of(pool_event::freed, held, home_of(held)));
  try {
    freed_asleep.push_back(held);
  } catch (const std::bad_alloc&) {
    // It stays taken, which is safe.
  }
}

void pool_parts::await_being_awake(may_unlock lock) const {
  if (mode == wakefulness::awake) return;
  // A slow call may be waiting for the very stream that this one is a task of.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(10);
  const auto holds_back = [&] {
    return mode == wakefulness::changing ||
           (mode == wakefulness::closing && std::chrono::steady_clock::now() < deadline);
  };
  for (unsigned round = 0; holds_back(); ++round) lock.without([&] { back_off(round); });
  if (mode == wakefulness::asleep)
    throw error("cannot allocate on " + device.info().name + " while the pool is asleep; wake it");
}

// The parent will write the free pages again, and the child would then keep the old ones.
void pool_parts::repair_after_fork() noexcept {
  if (under_way.any()) gaps->stop();
  under_way.forget_after_fork();
  if (mode == wakefulness::closing) mode = wakefulness::awake;
  if (mode == wakefulness::changing) mode = wakefulness::asleep;
  const std::size_t page = host_page_bytes();
  blocks.for_each([&](block_id id) {
    if (blocks[id].is_in_transit()) blocks.hand_out(id);  // to a thread that is gone
    const extent pages = pages_within(blocks[id].bytes(), page);
    if (!blocks[id].is_free() || pages.size() == 0) return;
    if (pager* const own = blocks.segments()[blocks[id].segment].memory->paging())
      own->drop_inherited(pages);
  });
}

void pool_parts::check() const {
  blocks.check();
  order.check();
  std::size_t held = 0;
  std::size_t live = 0;
  blocks.for_each([&](block_id id) {
    const block& each = blocks[id];
    require((each.offset | each.size) % source->rules().block_alignment == 0,
            "blocks suit the device");
    require(!each.is_in_transit() || under_way.any(), "a block in transit has a thread");
    if (each.has_memory()) held += each.size;
    if (each.shelf == shelf::live) live += each.size;
  });
  stitches.check();
  held -= source->sleeping().bytes();
  const std::size_t charged = source->charged_bytes();
  const std::size_t asked = stats.live_bytes;
  require(held == stats.held_bytes, "the held bytes are those under blocks");
  require(under_way.any() ? held <= charged : held == charged, "what is held is charged");
  require(charged <= source->own_budget() || source->has_cap(), "the budget holds");
  require(live >= asked && (live == 0) == (asked == 0 && freed_asleep.empty()),
          "live blocks hold the bytes");
}

}  // namespace weir::detail
