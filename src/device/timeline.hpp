#pragma once

#include "core/wait_table.hpp"

namespace weir::detail {

class stream_state;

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
