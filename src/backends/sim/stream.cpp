#include "backends/sim/stream.hpp"

#include <weir/error.hpp>

#include "backends/sim/memory.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

sim_stream::sim_stream(std::shared_ptr<device_state> device, sim_driver& driver,
                       sim::queue_handle handle, stream_traits traits)
    : fenced_stream(std::move(device), traits),
      driver_(driver),
      handle_(handle),
      queue_(driver.find_queue(handle)),
      borrowed_(traits.borrowed) {
  expose();  // so that every fence is one that tests can count and fail
}

sim_stream::~sim_stream() {
  try {
    if (!borrowed_ && !process_is_exiting()) driver_.destroy_queue(handle_);
  } catch (const error&) {
    // The program has destroyed it, by a handle that was not its own.
  }
}

void sim_stream::enqueue(sim_effect effect) {
  driver_.enqueue(handle_, *queue_, std::move(effect));
}

void sim_stream::upload(const location& to, const void* from) {
  enqueue([to = sim_bytes(to), from](const sim_moment& now) { return to.write(now, from); });
}

void sim_stream::download(void* to, const location& from) {
  enqueue([to, from = sim_bytes(from)](const sim_moment& now) { return from.read(now, to); });
}

void sim_stream::fill(const location& to, std::uint8_t value) {
  enqueue([to = sim_bytes(to), value](const sim_moment& now) { return to.fill(now, value); });
}

void sim_stream::relocate(const location& to, const location& from) {
  enqueue([to = sim_bytes(to), from = sim_bytes(from)](const sim_moment& now) {
    return to.copy(now, from);
  });
}

// Simulated work takes no time, and runs only while the host waits.
void sim_stream::wait_on_host_until(epoch sealed,
                                    std::chrono::steady_clock::time_point /*deadline*/) {
  if (const auto found = next_to_wait_for(sealed)) {
    driver_.host_waits_for(found->fence, sim_call::bounded_host_wait);
  }
  poll();
}

sim_fence sim_stream::enqueue_fence() {
  return driver_.enqueue_fence(handle_, *queue_);
}

bool sim_stream::is_passed(const sim_fence& fence) {
  return driver_.is_passed(fence);
}

void sim_stream::host_waits_for(const sim_fence& fence) {
  driver_.host_waits_for(fence);
}

void sim_stream::enqueue_wait(const sim_fence& fence) {
  driver_.enqueue_wait(handle_, *queue_, fence);
}

}  // namespace weir::detail
