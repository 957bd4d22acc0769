#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "blocks/offset_allocator.hpp"
#include "memory/pool/stream_table.hpp"

namespace weir::detail {

/// For each shared block, the streams that its free waits for beside the one that frees it.
class use_lists {
 public:
  struct use {
    stream_id stream = no_stream;
    epoch until = 0;  ///< Set at the free.
  };

  use_lists(offset_allocator& blocks, stream_table& streams) : blocks_(blocks), streams_(streams) {}

  /// Makes sure that `count` uses can be added to any one block without allocating.
  void reserve(std::size_t count) {
    if (first_.size() < blocks_.record_count())
      first_.resize(std::bit_ceil(blocks_.record_count()));
    for (link each = unused_; each != none && count != 0; each = nodes_[each].next) --count;
    for (; count != 0; --count) {
      nodes_.push_back({.next = unused_});
      unused_ = static_cast<link>(nodes_.size() - 1);
    }
  }

  void add(block_id id, use added) {
    reserve(1);
    const link made = std::exchange(unused_, nodes_[unused_].next);
    nodes_[made] = {added, std::exchange(first_[block_store::number_of(id)], made)};
    ++streams_[added.stream].references;
    blocks_.mark_shared(id, true);
  }

  /// Calls `visit(use)` for each. The lists of other blocks may change meanwhile.
  template <class Visit>
  void for_each(block_id id, Visit visit) const {
    if (!blocks_[id].is_shared) return;
    for (link each = first_[block_store::number_of(id)]; each != none; each = nodes_[each].next)
      visit(use(nodes_[each].value));
  }

  /// Sets each use's `until` to `epoch_of(stream)`. The lists of other blocks may change meanwhile.
  template <class EpochOf>
  void end_each(block_id id, EpochOf epoch_of) {
    if (!blocks_[id].is_shared) return;
    for (link each = first_[block_store::number_of(id)]; each != none; each = nodes_[each].next) {
      const epoch until = epoch_of(nodes_[each].value.stream);
      nodes_[each].value.until = until;
    }
  }

  template <class Drops>
  void drop_if(block_id id, Drops drops) noexcept {
    if (!blocks_[id].is_shared) return;
    for (link* at = &first_[block_store::number_of(id)]; *at != none;) {
      node& here = nodes_[*at];
      if (!drops(here.value)) {
        at = &here.next;
        continue;
      }
      --streams_[here.value.stream].references;
      unused_ = std::exchange(*at, std::exchange(here.next, unused_));
    }
    blocks_.mark_shared(id, first_[block_store::number_of(id)] != none);
  }

 private:
  using link = std::uint32_t;
  static constexpr link none = 0;

  struct node {
    use value{};
    link next = none;
  };

  offset_allocator& blocks_;
  stream_table& streams_;
  std::vector<link> first_;  // by block
  std::vector<node> nodes_{1};
  link unused_ = none;
};

}  // namespace weir::detail
