#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "blocks/block.hpp"

namespace weir::detail {

/// A few blocks, by size. It finds the exact best fit by comparing them all, in vectors, and a
/// block changes its size in one store. A block's `previous_equal` holds its slot.
class size_table {
 public:
  static constexpr unsigned slot_bits = 6;
  static constexpr std::uint32_t capacity = 1U << slot_bits;
  /// Every block must be smaller.
  static constexpr std::size_t size_limit = granule << (32 - slot_bits);

  size_table() { keys_.fill(key(0, 0)); }

  [[nodiscard]] std::span<const block_id> ids() const { return {ids_.data(), count_}; }

  void insert(block* blocks, block_id id) {
    const std::uint32_t slot = count_++;
    keys_[slot] = key(blocks[id].size, slot);
    ids_[slot] = id;
    blocks[id].previous_equal = slot;
  }

  void remove(block* blocks, block_id id) {
    const std::uint32_t slot = blocks[id].previous_equal;
    const std::uint32_t last = --count_;
    const block_id moved = ids_[last];
    keys_[slot] = keys_[last] - last + slot;
    keys_[last] = key(0, 0);
    ids_[slot] = moved;
    blocks[moved].previous_equal = slot;
  }

  void resize(block* blocks, block_id id, std::size_t size) {
    block& changed = blocks[id];
    changed.size = size;
    keys_[changed.previous_equal] = key(size, changed.previous_equal);
  }

  /// The smallest block of at least `size` bytes, or `no_block`.
  [[nodiscard]] block_id best_fit(const block* /*blocks*/, std::size_t size) const {
    if (size >= size_limit) return no_block;
    const std::uint32_t wanted = key(size, 0) - sign;
    // What a block that is too small leaves over wraps around, and is more than any other leaves.
    const auto least_left_of_eight = [&](std::size_t first) {
      return least(left_over(first, wanted), left_over(first + 4, wanted));
    };
    lanes best = least_left_of_eight(0);
    for (std::size_t i = 8; i < count_; i += 8) best = least(best, least_left_of_eight(i));
    best = least(best, lanes{best[2], best[3], best[0], best[1]});
    best = least(best, lanes{best[1], best[0], best[3], best[2]});
    const std::uint32_t left = static_cast<std::uint32_t>(best[0]) - sign;
    return left <= ~wanted ? ids_[left % capacity] : no_block;
  }

 private:
  // NOLINTBEGIN(modernize-use-using)
  typedef std::int32_t lanes __attribute__((vector_size(16)));
  typedef std::uint32_t unsigned_lanes __attribute__((vector_size(16)));
  // NOLINTEND(modernize-use-using)

  /// Keys are offset by this, since SSE2 compares only with a sign.
  static constexpr std::uint32_t sign = 1U << 31;

  static constexpr std::uint32_t key(std::size_t size, std::uint32_t slot) {
    return static_cast<std::uint32_t>(size >> (granule_bits - slot_bits)) + slot + sign;
  }

  static lanes least(lanes a, lanes b) { return a < b ? a : b; }

  [[nodiscard]] lanes left_over(std::size_t first, std::uint32_t wanted) const {
    unsigned_lanes keys;
    std::memcpy(&keys, &keys_[first], sizeof(keys));
    return reinterpret_cast<lanes>(keys - wanted);
  }

  std::uint32_t count_ = 0;
  alignas(16) std::array<std::uint32_t, capacity> keys_{};
  std::array<block_id, capacity> ids_{};
};

}  // namespace weir::detail
