#pragma once

#include <memory>

#include <weir/recording.hpp>

#include "memory/pool/pool_state.hpp"

namespace weir::detail {

class recorder;

/// Starts and stops a pool's `recorder`, while other threads use the pool. A recording that is not
/// stopped goes on until the pool's last buffer is freed.
class recording_switch {
 public:
  explicit recording_switch(pool_state& pool) : pool_(pool) {}

  // These throw as their namesakes of `weir::pool` do.
  void start(const recording_options& options);
  void write();
  void stop();

 private:
  void require_running() const;
  std::shared_ptr<recorder> detach();

  pool_state& pool_;
  long_lock one_call_;
  std::shared_ptr<recorder> recorder_;
};

}  // namespace weir::detail
