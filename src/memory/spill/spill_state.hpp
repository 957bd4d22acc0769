#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <weir/pool.hpp>

#include "memory/pool/pool_state.hpp"
#include "memory/spill/movable.hpp"

namespace weir::detail {

/// The host's side of a pool, and the list of its spillable buffers. spill_state.cpp places new
/// buffers; spill_moves.cpp moves live ones.
class spill_state {
 public:
  spill_state(pool_state& on_device, const pool_options& options, const pool_extras& extras);

  /// Null unless the pool has the option.
  [[nodiscard]] spill_placer* placer() const { return placer_.get(); }
  /// Needs a placer. Throws `weir::out_of_memory` if neither side has room.
  std::uintptr_t allocate_address(std::size_t bytes, stream_state& on, std::size_t alignment);

  spillable_buffer allocate(const planned_buffer& plan, const stream& on);
  std::vector<place> predict(std::span<const planned_buffer> plans);
  std::vector<spillable_buffer> allocate_all(std::span<const planned_buffer> plans,
                                             const stream& on);

  buffer allocate_making_room(std::size_t bytes, const stream& on,
                              std::vector<std::uint64_t>& moved);
  void bring_back(const stream& on, std::vector<std::uint64_t>& moved);

  pool_state& host();
  /// Null until something has needed the host.
  [[nodiscard]] pool_state* host_if_used() const { return host_in_use_; }

 private:
  struct candidate {
    std::shared_ptr<movable> record;
    allocation block;
    planned_buffer plan;
  };

  static std::optional<buffer> take(pool_state& from, std::size_t bytes, const stream& on,
                                    placement how);
  void require_device_memory() const;
  /// On `cpu`, both sides are the same memory.
  bool one_ledger() { return &device_.account() == &host().account(); }
  spillable_buffer place_new(const planned_buffer& plan, const stream& on, placement how);
  spillable_buffer place_on_the_host(const planned_buffer& plan, const stream& on, placement how);
  spillable_buffer enrol(buffer block, place where, const planned_buffer& plan, const stream& on);
  spillable_buffer place_ahead(const planned_buffer& plan, const stream& on);
  [[nodiscard]] std::string host_situation();
  [[nodiscard]] out_of_memory no_place_for(const planned_buffer& plan, const stream& on);

  std::vector<candidate> candidates(place where);
  std::vector<candidate> choose_victims(std::size_t bytes, std::optional<int> below);
  bool move_out_for(std::size_t bytes, std::optional<int> below, const stream& on,
                    std::vector<std::uint64_t>& moved);
  static std::optional<buffer> take_for(const candidate& chosen, pool_state& from,
                                        const stream& on);
  bool move(const candidate& chosen, buffer target, const stream& on,
            std::vector<std::uint64_t>& moved);

  pool_state& device_;
  pool_options host_options_;
  std::shared_ptr<spill_placer> placer_;

  long_lock making_host_;
  std::optional<pool> host_;
  std::atomic<pool_state*> host_in_use_{nullptr};

  brief_lock records_mutex_;
  std::vector<std::weak_ptr<movable>> records_;
  long_lock one_mover_;  // so that two calls do not both make the same room
};

/// Who gets the device first. Moving out goes the other way.
inline bool ranks_before(const planned_buffer& a, const planned_buffer& b) {
  if (a.device_only != b.device_only) return a.device_only;
  return a.priority != b.priority ? a.priority > b.priority : a.bytes < b.bytes;
}

}  // namespace weir::detail
