#pragma once

#include <functional>
#include <memory>
#include <thread>

#include <weir/device.hpp>

namespace weir::test {

/// Holds a stream still until it is opened or destroyed. A `sim` stream is still anyway, unless the
/// host waits for it. Any one thread may open it.
class gate {
 public:
  gate(const device& owner, const stream& held);
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate() { open(); }

  void open();

 private:
  std::shared_ptr<void> kept_;
  std::function<void()> open_;
};

/// For a call that must block until then.
[[nodiscard]] std::jthread open_soon(gate& held);

/// Makes the back end's own kind of event at `point`, and adopts that. Not for `sim`.
event through_a_native_event(const device& owner, const event& point);

}  // namespace weir::test
