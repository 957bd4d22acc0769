#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <weir/cuda.hpp>

#include "backends/cuda/stream.hpp"
#include "core/address_table.hpp"
#include "core/locks.hpp"
#include "device/access.hpp"

namespace weir::detail {

/// Adopts each CUDA stream once, however often its handle is named. Nothing tells when a stream is
/// destroyed, so eager ones that have not been named for a while are let go, and adopted again if
/// they come back.
///
/// A destroyed stream's work may still run when its handle is given to a new one, which must not
/// inherit its frees. Only the driver can tell the two apart, and a free leaves that question to
/// the next allocation.
class adopted_cuda_streams {
 public:
  adopted_cuda_streams(const device& owner, stream_options options,
                       cuda_stream::adopter as = cuda_stream::adopter::pointer_pool);

  /// Without a lock: a stream that was named lately and is promised to last, or else null.
  [[nodiscard]] cuda_stream* lasting(CUstream_st* handle) const {
    const known_stream* const known = recent_[place_of(handle)].load(std::memory_order_acquire);
    return known != nullptr && known->handle == named(handle) ? known->state : nullptr;
  }
  /// Whether an allocation may go ahead without a question to the driver.
  [[nodiscard]] bool is_never_captured(CUstream_st* handle) const {
    return (options_.announced_captures && !device_.capturing()) ||
           named(handle) == cu::legacy_stream();
  }

  /// An event on the legacy stream makes all blocking streams wait for each other. So where frees
  /// would record one, the blocks that it both takes and frees go by this. Null for other handles.
  [[nodiscard]] stream_state* unfenced(CUstream_st* handle) const {
    return unfenced_legacy_ && named(handle) == cu::legacy_stream()
               ? &access::state(*unfenced_legacy_)
               : nullptr;
  }

  /// In a capture, that is its lane, which keeps the stream.
  std::shared_ptr<stream_state> to_allocate_on(CUstream_st* handle);
  stream to_use_on(CUstream_st* handle);
  stream to_free_on(CUstream_st* handle);
  /// Nothing if the stream belongs to this device; else a stream of its own device.
  [[nodiscard]] std::optional<stream> if_foreign(CUstream_st* handle) const;

 private:
  struct known_stream {
    CUstream_st* handle;
    stream adopted;
    cuda_stream* state;
    bool named_since_sweep = true;
  };
  static constexpr int recent_bits = 8;

  static CUstream_st* named(CUstream_st* handle) {
    return handle != nullptr ? handle : cu::legacy_stream();
  }
  static std::size_t place_of(CUstream_st* handle) {
    return place_of_address(cu::as_address(named(handle)), recent_bits);
  }

  stream at(CUstream_st* handle, const stream_state* replaced = nullptr);
  stream verified(const stream& known, CUstream_st* handle);
  void sweep();
  void retire(const stream& unnamed);
  void settle_retired();

  device owner_;
  cuda_device& device_;
  stream_options options_;
  cuda_stream::adopter as_;
  std::optional<stream> unfenced_legacy_;
  std::array<std::atomic<const known_stream*>, 1U << recent_bits> recent_{};
  long_lock mutex_;
  /// The thread is named only for the handle that means "this thread's".
  std::map<std::pair<CUstream_st*, std::uint64_t>, known_stream> known_;
  std::size_t sweep_at_ = 0;  // a size of that
  std::vector<stream> retired_;
};

}  // namespace weir::detail
