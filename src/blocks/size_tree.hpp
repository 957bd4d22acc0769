#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "blocks/block.hpp"

namespace weir::detail {

/// Any number of blocks, by size. It finds the exact best fit in bounded time.
///
/// Each power of two is cut into 32 bins, and two levels of bitmaps say which hold anything. A bin
/// is a tree that branches on the remaining bits of the size, so its depth is bounded by the width
/// of a size and not by the number of blocks. Most trees are one block. The links live in the
/// blocks, so nothing here allocates.
class size_tree {
 public:
  void insert(block* blocks, block_id id) {
    block& added = blocks[id];
    added.previous_equal = added.next_equal = added.child[0] = added.child[1] = no_block;
    auto [bin, path] = locate(added.size);
    block_id* link = &roots_[bin];
    if (*link == no_block) {
      used_bins_[bin / 64] |= bit(bin % 64);
      used_words_ |= bit(bin / 64);
    }
    for (; *link != no_block; path <<= 1) {
      block& head = blocks[*link];
      if (head.size == added.size) {
        added.previous_equal = *link;
        added.next_equal = head.next_equal;
        if (head.next_equal != no_block) blocks[head.next_equal].previous_equal = id;
        head.next_equal = id;
        return;
      }
      link = &head.child[path >> 63];
    }
    *link = id;
  }

  void remove(block* blocks, block_id id) {
    block& gone = blocks[id];
    if (gone.next_equal != no_block) blocks[gone.next_equal].previous_equal = gone.previous_equal;
    if (gone.previous_equal != no_block) {
      blocks[gone.previous_equal].next_equal = gone.next_equal;
      return;
    }
    auto [bin, path] = locate(gone.size);
    block_id* link = &roots_[bin];
    for (; *link != id; path <<= 1) link = &blocks[*link].child[path >> 63];

    const block_id heir = gone.next_equal != no_block ? gone.next_equal : pluck_leaf(blocks, gone);
    *link = heir;
    if (heir != no_block) {
      blocks[heir].child[0] = gone.child[0];
      blocks[heir].child[1] = gone.child[1];
    } else if (link == &roots_[bin]) {
      used_bins_[bin / 64] &= ~bit(bin % 64);
      used_words_ &= ~(static_cast<std::uint64_t>(used_bins_[bin / 64] == 0) << (bin / 64));
    }
  }

  /// The smallest block of at least `size` bytes, and the newest of that size; or `no_block`.
  [[nodiscard]] block_id best_fit(const block* blocks, std::size_t size) const {
    auto [bin, path] = locate(size);
    block_id best = no_block;
    std::size_t best_size = SIZE_MAX;
    block_id all_larger = no_block;  // the nearest subtree in which every block fits
    for (block_id id = roots_[bin]; id != no_block; path <<= 1) {
      const block& here = blocks[id];
      if (here.size == size) return newest(blocks, id);
      if (here.size > size && here.size < best_size) {
        best = id;
        best_size = here.size;
      }
      if (path >> 63 == 0 && here.child[1] != no_block) all_larger = here.child[1];
      id = here.child[path >> 63];
    }
    if ((best | all_larger) == no_block) all_larger = first_root_above(bin);
    while (all_larger != no_block) {
      const block& here = blocks[all_larger];
      if (here.size < best_size) {
        best = all_larger;
        best_size = here.size;
      }
      all_larger = here.child[here.child[0] == no_block ? 1 : 0];
    }
    return newest(blocks, best);
  }

  /// Appends every block's id.
  void list(const block* blocks, std::vector<block_id>& ids) const {
    const std::size_t first = ids.size();
    for (std::uint64_t words = used_words_; words != 0; words &= words - 1) {
      const unsigned word = lowest(words);
      for (std::uint64_t bins = used_bins_[word]; bins != 0; bins &= bins - 1) {
        ids.push_back(roots_[word * 64 + lowest(bins)]);
      }
    }
    for (std::size_t i = first; i < ids.size(); ++i) {
      const block& here = blocks[ids[i]];
      for (const block_id next : {here.child[0], here.child[1], here.next_equal}) {
        if (next != no_block) ids.push_back(next);
      }
    }
  }

  /// Empties the index, calling `visit(id)` for each block. That may file the block elsewhere.
  template <class Visit>
  void drain(block* blocks, Visit visit) {
    for (; used_words_ != 0; used_words_ &= used_words_ - 1) {
      const unsigned word = lowest(used_words_);
      for (std::uint64_t& bins = used_bins_[word]; bins != 0; bins &= bins - 1) {
        // Those still to visit are a stack, linked through `previous_equal`.
        for (block_id id = std::exchange(roots_[word * 64 + lowest(bins)], no_block);
             id != no_block;) {
          const block& here = blocks[id];
          block_id top = here.previous_equal;
          for (const block_id next : {here.child[0], here.child[1], here.next_equal}) {
            if (next != no_block) blocks[next].previous_equal = std::exchange(top, next);
          }
          visit(std::exchange(id, top));
        }
      }
    }
  }

 private:
  static constexpr unsigned step_bits = 5;
  static constexpr unsigned bin_count = (64 - granule_bits) << step_bits;

  struct place {
    unsigned bin;
    std::uint64_t path;  // the branches to take in the bin's tree, from the top bit down
  };

  static constexpr std::uint64_t bit(unsigned index) { return std::uint64_t{1} << index; }
  static unsigned lowest(std::uint64_t bits) {
    return static_cast<unsigned>(std::countr_zero(bits));
  }

  static place locate(std::size_t size) {
    const auto zeros = static_cast<unsigned>(__builtin_clzll(size));
    const std::uint64_t fraction = size << zeros << 1;
    const auto step = static_cast<unsigned>(fraction >> (64 - step_bits));
    return {((63 - granule_bits - zeros) << step_bits) + step, fraction << step_bits};
  }

  static block_id newest(const block* blocks, block_id head) {
    const block_id next = blocks[head].next_equal;
    return next != no_block ? next : head;
  }

  /// Detaches a leaf from under `top`. Any block below may stand in for one above it.
  static block_id pluck_leaf(block* blocks, block& top) {
    block_id* link = nullptr;
    for (block* here = &top; (here->child[0] | here->child[1]) != no_block; here = &blocks[*link]) {
      link = &here->child[here->child[0] == no_block ? 1 : 0];
    }
    if (link == nullptr) return no_block;
    const block_id leaf = *link;
    *link = no_block;
    return leaf;
  }

  [[nodiscard]] block_id first_root_above(unsigned bin) const {
    unsigned word = bin / 64;
    std::uint64_t bins = used_bins_[word] & (~std::uint64_t{1} << (bin % 64));
    if (bins == 0) {
      const std::uint64_t words = used_words_ & (~std::uint64_t{1} << word);
      if (words == 0) return no_block;
      word = lowest(words);
      bins = used_bins_[word];
    }
    return roots_[word * 64 + lowest(bins)];
  }

  alignas(64) std::uint64_t used_words_ = 0;
  std::array<std::uint64_t, bin_count / 64> used_bins_{};
  std::array<block_id, bin_count> roots_{};
};

}  // namespace weir::detail
