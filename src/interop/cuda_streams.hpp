#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <weir/cuda.hpp>

#include "core/locks.hpp"

namespace weir::detail {

/// Adopts each CUDA stream once, however often its handle is named. Nothing tells when a stream is
/// destroyed, so eager ones that have not been named for a while are let go, and adopted again if
/// they come back.
class adopted_cuda_streams {
 public:
  adopted_cuda_streams(const device& owner, stream_options options)
      : owner_(owner), options_(options) {}

  stream at(CUstream_st* handle);
  /// Nothing if the stream belongs to this device; else a stream of its own device.
  [[nodiscard]] std::optional<stream> if_foreign(CUstream_st* handle) const;

 private:
  struct known_stream {
    std::optional<unsigned long long> id;
    stream adopted;
    bool named_since_sweep = true;
  };

  [[nodiscard]] std::optional<unsigned long long> id_of(CUstream_st* handle) const;

  void sweep();

  device owner_;
  stream_options options_;
  long_lock mutex_;
  /// The thread is named only for the handle that means "this thread's".
  std::map<std::pair<CUstream_st*, std::thread::id>, known_stream> known_;
  std::size_t sweep_at_ = 0;  // a size of that
};

}  // namespace weir::detail
