#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace weir::detail {

/// Numbers the stretches of a timeline's work, from 1.
using epoch = std::uint64_t;

/// What a stream's later work is held behind: the epochs of other streams that it has waited for,
/// and those that they had waited for in turn. It may forget, but never overstates.
class wait_table {
 public:
  /// Slots are small and used again; ids are not.
  struct stream_name {
    std::uint32_t slot = 0;
    std::uint64_t id = 0;
  };

  /// The epoch of this stream from which on it is held back that far; nothing if it is not.
  [[nodiscard]] std::optional<epoch> covering(stream_name other, epoch needed) const {
    if (other.slot >= by_slot_.size()) return std::nullopt;
    const entry& known = by_slot_[other.slot];
    return known.id == other.id && known.through >= needed ? std::optional(known.since)
                                                           : std::nullopt;
  }

  /// In its epoch `now`, this stream has begun to wait for `other` to pass `through`.
  void add(stream_name other, const wait_table& others_waits, epoch through, epoch now) {
    const std::vector<entry>& theirs = others_waits.by_slot_;
    by_slot_.resize(std::max({by_slot_.size(), theirs.size(), std::size_t{other.slot} + 1}));
    raise(by_slot_[other.slot], {other.id, through, now});
    for (std::size_t slot = 0; slot < theirs.size(); ++slot) {
      const entry& inherited = theirs[slot];
      if (inherited.since <= through) raise(by_slot_[slot], {inherited.id, inherited.through, now});
    }
    ++changes_;
  }

  [[nodiscard]] std::uint64_t changes() const { return changes_; }
  void reserve(std::size_t slots) { by_slot_.reserve(slots); }
  /// Whether it can become a copy of the other without the heap.
  [[nodiscard]] bool has_room_for(const wait_table& other) const {
    return by_slot_.capacity() >= other.by_slot_.size();
  }

 private:
  struct entry {
    std::uint64_t id = 0;
    epoch through = 0;  ///< Of that stream.
    epoch since = 0;    ///< Of this one: its fence comes after the wait.
  };

  /// A slot's newer stream has the larger id.
  static void raise(entry& known, const entry& offered) {
    if (std::pair(offered.id, offered.through) > std::pair(known.id, known.through))
      known = offered;
  }

  std::vector<entry> by_slot_;
  std::uint64_t changes_ = 0;
};

}  // namespace weir::detail
