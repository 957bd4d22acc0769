#pragma once

#include <map>
#include <memory>
#include <span>

#include <weir/buffer.hpp>

#include "core/address_ranges.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {

/// The contents of a sleeping pool's blocks, in host memory. Use it without the pool's lock.
class saved_contents {
 public:
  explicit saved_contents(device_state& device) : device_(device) {}

  [[nodiscard]] bool empty() const { return copies_.empty(); }
  /// Gives what the host had no room for, and has then saved nothing; or else 0. It waits.
  std::size_t save(std::span<const ticket::part> places, pool_state& host);
  /// Copies back what it has of these places, and waits.
  void restore(std::span<const ticket::part> places);
  /// Frees all that has nothing of these pages.
  void keep_only(std::span<const run> pages);

 private:
  struct copy {
    std::shared_ptr<buffer> bytes;
    std::size_t begin;  ///< Where they are from.
  };

  template <class Enqueue>
  void copy_and_wait(Enqueue enqueue);

  device_state& device_;
  std::shared_ptr<stream_state> copier_;
  std::map<segment_id, address_ranges<copy>> copies_;
};

}  // namespace weir::detail
