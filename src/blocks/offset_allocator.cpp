#include "blocks/offset_allocator.hpp"

#include <new>

#include "blocks/offset_allocator_quick.hpp"

namespace weir::detail {

offset_allocator::offset_allocator() : blocks_(1), shelves_(shelf::first_owner) {}

[[gnu::flatten]] block_id offset_allocator::take(std::size_t size, shelf_id owner) {
  if (unused_ == no_block) [[unlikely]] {
    // The two ways leave equal holes in a different order, so the stock of records must not choose.
    reserve(1);
    discard(append_block());
  }
  if (const block_id id = take_quickly(size, owner, [](block_id) { return false; })) return id;
  const block_id id = best_fit(size, owner);
  if (id == no_block) return no_block;
  unfile(id);
  if (blocks_[id].size != size) {
    const block_id rest = split(id, blocks_[id].offset + size);
    if (const block_id next = blocks_[rest].after; blocks_[next].shelf == shelf::idle) {
      unfile(next);
      join_next(rest);
    }
    file(rest);
  }
  blocks_[id].shelf = shelf::live;
  blocks_[id].stamp = 0;
  return id;
}

[[gnu::flatten]] void offset_allocator::give(block_id id, shelf_id owner, std::uint64_t stamp) {
  if (give_quickly(id, owner, stamp)) return;
  block& freed = blocks_[id];
  freed.shelf = owner;
  freed.stamp = stamp;
  freed.idle_front = freed.idle_back = 0;
  file(merge(id, owner));
}

block_id offset_allocator::take_aligned(std::size_t size, std::size_t alignment, shelf_id owner) {
  block_id id = best_fit(size, owner);
  if (id != no_block && aligned_offset(id, alignment) + size > blocks_[id].end()) {
    id = best_fit(size + alignment - granule, owner);
  }
  if (id == no_block) return no_block;
  reserve(2);
  const std::size_t begin = aligned_offset(id, alignment);
  return carve(id, {begin, begin + size}, owner);
}

void offset_allocator::park(block_id id) {
  blocks_[id].shelf = shelf::parked;
  shelves_[shelf::parked].insert(blocks_.data(), id);
}

void offset_allocator::move_to(block_id id, shelf_id owner, std::uint64_t stamp, bool merged) {
  unfile(id);
  block& moved = blocks_[id];
  moved.shelf = owner;
  moved.stamp = stamp;
  moved.idle_front = moved.idle_back = 0;
  file(merged ? merge(id, owner) : id);
}

[[gnu::flatten]] void offset_allocator::make_idle(block_id id, shelf_id owner) {
  if (blocks_[id].is_free()) unfile(id);
  blocks_[id].shelf = shelf::idle;
  file(merge(id, owner));
}

bool offset_allocator::make_all_idle(shelf_id from, shelf_id owner) {
  bool any = !shelves_[from].empty();
  shelves_[from].drain(blocks_.data(), [&](block_id id) {
    blocks_[id].shelf = shelf::idle;
    file(merge(id, owner));
  });
  for (const segment& each : segments_) {
    if (blocks_[each.spare].shelf != from) continue;
    make_idle(each.spare, owner);
    any = true;
  }
  return any;
}

void offset_allocator::peel(block_id id) {
  const std::size_t front = std::size_t{blocks_[id].idle_front} << granule_bits;
  const std::size_t back = std::size_t{blocks_[id].idle_back} << granule_bits;
  if (front + back == 0) return;
  unfile(id);
  if (back != 0) merge_and_file(split_free(id, blocks_[id].end() - back), shelf::idle);
  if (front == 0) return file(id);
  file(split_free(id, blocks_[id].offset + front));
  merge_and_file(id, shelf::idle);
}

block_id offset_allocator::carve(block_id first, extent bytes, shelf_id owner) {
  block_id id = first;
  while (blocks_[id].end() <= bytes.begin) id = blocks_[id].after;
  unfile(id);
  block_id front = no_block;
  if (blocks_[id].offset < bytes.begin) {
    front = id;
    id = split_free(front, bytes.begin);
  }
  block_id last = id;
  while (blocks_[last].end() < bytes.end) {
    last = blocks_[last].after;
    unfile(last);
  }
  const block_id back = blocks_[last].end() > bytes.end ? split_free(last, bytes.end) : no_block;
  while (blocks_[id].end() < bytes.end) absorb_next(id);
  blocks_[id].shelf = shelf::live;
  blocks_[id].stamp = 0;
  if (front != no_block) merge_and_file(front, owner);
  if (back != no_block) merge_and_file(back, owner);
  return id;
}

block_id offset_allocator::populate(block_id id, extent bytes) {
  segment& home = segments_[blocks_[id].segment];
  if (id == home.frontier) {
    // The spare is about to be an ordinary hole. The frontier stays, even with no bytes left.
    if (const block_id spare = home.spare; spare != no_block) {
      unfile(spare);
      shelves_[blocks_[spare].shelf].insert_briefly(blocks_.data(), spare);
    }
    home.frontier = split(id, bytes.end);
    blocks_[id].shelf = shelf::vacant;
  } else {
    unfile(id);
    if (bytes.end < blocks_[id].end()) {
      shelves_[shelf::vacant].insert(blocks_.data(), split(id, bytes.end));
    }
  }
  if (bytes.begin > blocks_[id].offset) {
    const block_id front = id;
    id = split(front, bytes.begin);
    shelves_[shelf::vacant].insert(blocks_.data(), front);
  }
  blocks_[id].shelf = shelf::idle;
  file(id);
  return id;
}

void offset_allocator::vacate(block_id id, extent bytes) {
  unfile(id);
  if (bytes.end < blocks_[id].end()) file(split(id, bytes.end));
  if (bytes.begin > blocks_[id].offset) {
    const block_id front = id;
    id = split(front, bytes.begin);
    file(front);
  }
  blocks_[id].shelf = shelf::vacant;
  if (const block_id before = blocks_[id].before; blocks_[before].shelf == shelf::vacant) {
    unfile(before);
    absorb_next(before);
    id = before;
  }
  const shelf_id next = blocks_[blocks_[id].after].shelf;
  if (next != shelf::frontier) {
    if (next == shelf::vacant) {
      unfile(blocks_[id].after);
      absorb_next(id);
    }
    shelves_[shelf::vacant].insert(blocks_.data(), id);
    return;
  }
  absorb_next(id);
  blocks_[id].shelf = shelf::frontier;
  segments_[blocks_[id].segment].frontier = id;
  if (const block_id before = blocks_[id].before; blocks_[before].shelf >= shelf::idle) {
    unfile(before);
    file(before);  // as the spare
  }
}

block_id offset_allocator::add_segment(segment added, shelf_id state) {
  reserve(1);
  const segment_id slot = next_segment();
  if (slot == segments_.size()) segments_.emplace_back();
  segments_[slot] = added;
  const block_id id = make_block();
  blocks_[id] = {.size = added.size, .shelf = state, .segment = slot};
  if (state == shelf::frontier) {
    segments_[slot].frontier = id;
  } else {
    file(id);
  }
  return id;
}

segment_id offset_allocator::next_segment() const {
  const auto unused = [](const segment& each) { return each.size == 0; };
  return static_cast<segment_id>(std::find_if(segments_.begin(), segments_.end(), unused) -
                                 segments_.begin());
}

void offset_allocator::remove_segment(block_id id) {
  segments_[blocks_[id].segment] = {};
  blocks_[id] = {.after = unused_};
  unused_ = id;
}

shelf_id offset_allocator::add_shelf() {
  shelves_.emplace_back();
  return shelf_count() - 1;
}

[[gnu::noinline]] void offset_allocator::reserve(std::size_t count) {
  if (blocks_.capacity() - blocks_.size() >= count) return;
  if (blocks_.size() + count >= spare_mark / 2) throw std::bad_alloc();
  blocks_.reserve(std::bit_ceil(blocks_.size() + count));
}

void offset_allocator::list(shelf_id first, shelf_id last, std::vector<block_id>& ids) const {
  for (shelf_id on = first; on <= last; ++on) shelves_[on].list(blocks_.data(), ids);
  for (const segment& each : segments_) {
    for (const block_id id : {each.spare, each.frontier}) {
      if (blocks_[id].shelf >= first && blocks_[id].shelf <= last) ids.push_back(id);
    }
  }
}

std::size_t offset_allocator::aligned_offset(block_id id, std::size_t alignment) const {
  const std::uintptr_t address = segments_[blocks_[id].segment].address;
  return round_up(address + blocks_[id].offset, alignment) - address;
}

[[gnu::noinline]] block_id offset_allocator::append_block() {
  blocks_.emplace_back();
  return static_cast<block_id>(blocks_.size() - 1);
}

/// As `split`, for when the lower part may stay free.
block_id offset_allocator::split_free(block_id id, std::size_t at) {
  const block_id upper = split(id, at);
  block& lower = blocks_[id];
  lower.idle_back =
      static_cast<std::uint32_t>(excess(lower.idle_back, blocks_[upper].size >> granule_bits));
  if (lower.size >> granule_bits <= lower.idle_front) lower.shelf = shelf::idle;
  return upper;
}

/// An idle block may join `owner`'s blocks; an owned one joins only its own owner's.
void offset_allocator::merge_and_file(block_id id, shelf_id owner) {
  file(merge(id, blocks_[id].is_owned() ? blocks_[id].shelf : owner));
}

}  // namespace weir::detail
