#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "core/locks.hpp"

namespace weir::detail {

class graph_lane;
class graph_owner;
class stream_state;

/// A device's captures: those that the program has declared, and whose memory each one uses.
class capture_book {
 public:
  [[nodiscard]] bool any_declared() const { return declared_count_ != 0; }
  /// `origin` may be null. With it and `memory`, a capture of that stream uses that memory.
  void declare(stream_state* origin, std::shared_ptr<graph_owner> memory);
  void end(const stream_state* origin) noexcept;

  /// What stands for a stream in the capture that the driver knows by that number.
  std::shared_ptr<graph_lane> lane_for(stream_state& real, std::uint64_t capture);

 private:
  struct claim;
  struct declaration {
    stream_state* origin;
    std::shared_ptr<graph_owner> memory;
  };

  std::shared_ptr<claim> claim_for(stream_state& real, std::uint64_t capture);

  std::atomic<int> declared_count_{0};
  long_lock lock_;
  std::vector<declaration> declared_;
  std::map<std::uint64_t, std::weak_ptr<claim>> claims_;  // by capture
  std::size_t sweeps_at_ = 0;
};

}  // namespace weir::detail
