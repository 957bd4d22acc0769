#pragma once

#include <cstddef>
#include <vector>

#include <weir/buffer.hpp>

#include "memory/pool/place_set.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {

/// The contents of a sleeping pool's blocks, in host memory. Use it without the pool's lock.
class saved_contents {
 public:
  /// By segment.
  using ranges = std::vector<region*>;

  explicit saved_contents(device_state& device) : device_(device) {}

  /// Gives what the host had no room for, and has then saved nothing; or else 0. It waits.
  std::size_t save(const place_set& places, const ranges& in, pool_state& host);
  /// Copies back what it has of these places, and waits.
  void restore(const place_set& places, const ranges& in);
  /// Frees all that has nothing of these places.
  void keep_only(const place_set& places);

 private:
  struct part {
    run place;
    buffer copy;
    place_set wanted;  ///< A later sleep may have saved the rest anew.
  };

  template <class Enqueue>
  void copy_and_wait(Enqueue enqueue);

  device_state& device_;
  std::shared_ptr<stream_state> copier_;
  std::vector<part> parts_;
};

}  // namespace weir::detail
