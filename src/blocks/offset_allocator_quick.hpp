// Taking and giving where all the holes at hand are the owner's. A hole then keeps its record while
// it shrinks and grows. Each is compiled twice: for the shelf's table alone, and for its whole
// index.
#pragma once

#include "blocks/offset_allocator.hpp"

namespace weir::detail {

template <class Refuses>
[[gnu::always_inline]] inline block_id offset_allocator::take_quickly(std::size_t size,
                                                                      shelf_id owner,
                                                                      Refuses refuses) {
  if (!shelves_[shelf::idle].empty()) return no_block;
  size_index& index = shelves_[owner];
  return index.in_table() ? take_from(index.table(), size, owner, refuses)
                          : take_from(index, size, owner, refuses);
}

template <class Index, class Refuses>
[[gnu::always_inline]] inline block_id offset_allocator::take_from(Index& holes, std::size_t size,
                                                                   shelf_id owner,
                                                                   Refuses refuses) {
  block_id id = holes.best_fit(blocks_.data(), size);
  if (refuses(id)) return no_block;
  if (id == no_block) {
    id = first_spare(size, owner);
    const block& spare = blocks_[id];
    if (spare.shelf != owner || spare.size == size || spare.after == no_block) return no_block;
  }
  block& hole = blocks_[id];
  if (hole.size == size) {
    holes.remove(blocks_.data(), id);
    hole.shelf = shelf::live;
    hole.stamp = 0;
    return id;
  }
  const std::size_t rest = hole.size - size;
  // Only a spare can be an idle neighbour now, and asking the segment spares reading another
  // record.
  const bool before_the_spare =
      hole.after == segments_[hole.segment].spare && hole.after != no_block;
  if (unused_ == no_block || hole.idle_front != 0 || rest >> granule_bits <= hole.idle_back ||
      before_the_spare) {
    return no_block;
  }
  resize(id, rest, holes);
  const block_id front_id = unused_;
  block& front = blocks_[front_id];
  unused_ = front.after;
  front.offset = hole.offset;
  front.size = size;
  front.stamp = 0;
  front.segment = hole.segment;
  front.before = hole.before;
  front.after = id;
  if (hole.before != no_block) blocks_[hole.before].after = front_id;
  hole.before = front_id;
  hole.offset += size;
  return front_id;
}

[[gnu::always_inline]] inline bool offset_allocator::give_quickly(block_id id, shelf_id owner,
                                                                  std::uint64_t stamp) {
  const block& freed = blocks_[id];
  const block& lower = blocks_[freed.before];
  if (lower.shelf == shelf::idle || freed.after == no_block) return false;
  size_index& index = shelves_[owner];
  return index.table_takes(blocks_[freed.after].end() - lower.offset)
             ? give_to(index.table(), id, owner, stamp)
             : give_to(index, id, owner, stamp);
}

template <class Index>
[[gnu::always_inline]] inline bool offset_allocator::give_to(Index& holes, block_id id,
                                                             shelf_id owner, std::uint64_t stamp) {
  block& freed = blocks_[id];
  const block_id before = freed.before;
  const block_id after = freed.after;
  block& lower = blocks_[before];
  block& upper = blocks_[after];
  if (upper.shelf == owner) {
    if (upper.after == no_block) return false;  // the segment may be empty now
    const block* first = &freed;
    upper.idle_front = 0;
    if (lower.shelf == owner) {
      holes.remove(blocks_.data(), before);
      stamp = std::max(stamp, lower.stamp);
      upper.idle_front = lower.idle_front;
      first = &lower;
      discard(before);
    }
    resize(after, upper.end() - first->offset, holes);
    upper.offset = first->offset;
    upper.before = first->before;
    if (upper.before != no_block) blocks_[upper.before].after = after;
    upper.stamp = std::max(stamp, upper.stamp);
    discard(id);
  } else if (upper.shelf == shelf::idle || upper.shelf == shelf::frontier) {
    return false;
  } else if (lower.shelf == owner) {
    holes.resize(blocks_.data(), before, lower.size + freed.size);
    lower.after = after;
    upper.before = before;
    lower.stamp = std::max(stamp, lower.stamp);
    lower.idle_back = 0;
    discard(id);
  } else {
    freed.shelf = owner;
    freed.stamp = stamp;
    freed.idle_front = freed.idle_back = 0;
    holes.insert(blocks_.data(), id);
  }
  return true;
}

template <class Index>
[[gnu::always_inline]] inline void offset_allocator::resize(block_id id, std::size_t size,
                                                            Index& holes) {
  if (blocks_[id].previous_equal == spare_mark) {
    blocks_[id].size = size;
  } else {
    holes.resize(blocks_.data(), id, size);
  }
}

}  // namespace weir::detail
