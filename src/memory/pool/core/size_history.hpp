#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "memory/pool/core/rules.hpp"

namespace weir::detail {

/// Tells a size that a pool has never served, which no repeat of earlier work asks for. All small
/// sizes count as one. After some thousands of sizes it starts afresh.
class size_history {
 public:
  void note(std::size_t size) {
    const std::uint32_t key = key_of(size);
    std::uint32_t& slot = seen_[slot_of(key)];
    if (slot == key) {
      since_newest_ = key == newest_ && since_newest_ < in_step ? 0 : since_newest_ + 1;
      return;
    }
    slot = newest_ = key;
    since_newest_ = 0;
    if (++count_ < slots / 4 * 3) return;
    seen_ = {};
    count_ = 0;
  }

  /// Buffers that grow in step ask for each size several times, with few other requests between.
  /// It is new for all of them.
  [[nodiscard]] bool is_new(std::size_t size) const {
    const std::uint32_t key = key_of(size);
    return seen_[slot_of(key)] != key || (key == newest_ && since_newest_ < in_step);
  }

 private:
  static constexpr std::size_t in_step = 8;  // the most requests between two of such a size
  static constexpr unsigned slot_bits = 13;
  static constexpr std::size_t slots = std::size_t{1} << slot_bits;

  /// Never 0.
  static std::uint32_t key_of(std::size_t size) {
    const std::size_t granules = std::max(size, pool_rules::small_request) / granule;
    return static_cast<std::uint32_t>(std::min<std::size_t>(granules, UINT32_MAX));
  }

  /// The slot that has the key, or else the empty one where it belongs.
  [[nodiscard]] std::size_t slot_of(std::uint32_t key) const {
    std::size_t slot = key * std::uint64_t{0x9E37'79B9'7F4A'7C15} >> (64 - slot_bits);
    while (seen_[slot] != key && seen_[slot] != 0) slot = (slot + 1) % slots;
    return slot;
  }

  std::uint32_t newest_ = 0;
  std::size_t since_newest_ = 0;  // requests of other sizes
  std::size_t count_ = 0;
  std::array<std::uint32_t, slots> seen_{};
};

}  // namespace weir::detail
