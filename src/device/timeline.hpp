#pragma once

#include <cstdint>

namespace weir::detail {

class stream_state;

/// Numbers the stretches of a timeline's work, from 1.
using epoch = std::uint64_t;

/// What an event is a point of.
class timeline {
 public:
  virtual ~timeline() = default;

  /// Never blocks.
  virtual bool has_passed(epoch point) = 0;
  virtual void wait_on_host(epoch point) = 0;
  [[nodiscard]] virtual bool is_captured_point() const { return false; }
  [[nodiscard]] virtual const stream_state* as_stream() const { return nullptr; }
  /// Makes a stream wait. No command depends on work in the background, so that does nothing.
  virtual void hold_back(stream_state& /*waiter*/, epoch /*point*/) {}
};

}  // namespace weir::detail
