#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "core/locks.hpp"
#include "device/timeline.hpp"

namespace weir::detail {

/// What a stream's later work is held behind: the epochs of other streams that it has waited for,
/// and those that they had waited for in turn. It may forget, but never overstates.
class known_waits {
 public:
  /// Slots are small and used again; ids are not.
  struct stream_name {
    std::uint32_t slot;
    std::uint64_t id;
  };

  /// The epoch of this stream from which on it is held back that far; nothing if it is not.
  [[nodiscard]] std::optional<epoch> covering(stream_name other, epoch needed) const {
    const std::lock_guard lock(lock_);
    if (other.slot >= by_slot_.size()) return std::nullopt;
    const entry& known = by_slot_[other.slot];
    return known.id == other.id && known.through >= needed ? std::optional(known.since)
                                                           : std::nullopt;
  }

  /// In its epoch `now`, this stream has begun to wait for `other` to pass `through`.
  void add(stream_name other, const known_waits& others_waits, epoch through, epoch now) {
    const std::scoped_lock lock(lock_, others_waits.lock_);
    const std::vector<entry>& theirs = others_waits.by_slot_;
    by_slot_.resize(std::max({by_slot_.size(), theirs.size(), std::size_t{other.slot} + 1}));
    raise(by_slot_[other.slot], {other.id, through, now});
    for (std::size_t slot = 0; slot < theirs.size(); ++slot) {
      const entry& inherited = theirs[slot];
      if (inherited.since <= through) raise(by_slot_[slot], {inherited.id, inherited.through, now});
    }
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
  mutable brief_lock lock_;
};

}  // namespace weir::detail
