// <weir/sim.hpp>, and the checks that only weir itself enqueues.

#include <algorithm>
#include <bit>

#include "backends/sim/device.hpp"
#include "backends/sim/memory.hpp"
#include "backends/sim/stream.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"

namespace weir {
namespace detail {
namespace {

sim_device& sim_of(device_state& state) {
  return as_native<sim_device>(state, state, "sim");
}

sim_stream& sim_of(const stream& on) {
  return as_native<sim_stream>(on, "sim");
}

std::vector<sim_bytes> bytes_of(const stream_state& on, const std::vector<span>& spans) {
  std::vector<sim_bytes> all;
  for (const span& each : spans) {
    if (!each.empty()) all.emplace_back(locate_on(on, each, each.size()));
  }
  return all;
}

}  // namespace

sim_driver& driver_of(const device& owner) {
  return sim_of(access::state(owner)).driver;
}

void sim_expect(const stream& on, span memory, std::uint8_t value) {
  for (const sim_bytes& from : bytes_of(access::state(on), {memory})) {
    sim_of(on).enqueue([from, value](const sim_moment& now) { return from.expect(now, value); });
  }
}

void sim_host_write(span memory) {
  const location place = access::locate(memory);
  sim_of(place.base->device()).driver.on_host([to = sim_bytes(place)](const sim_moment& now) {
    return to.write(now, nullptr);
  });
}

}  // namespace detail

namespace sim {

using detail::access;
using detail::driver_of;

device make_device(const options& chosen) {
  const std::size_t page = chosen.page_bytes;
  if (page != 0 && (page < detail::granule || page > detail::gib || !std::has_single_bit(page))) {
    throw invalid_argument("a page of sim is 0, or a power of two from 256 B to 1 GiB, and not " +
                           std::to_string(page));
  }
  return access::wrap(std::make_shared<detail::sim_device>(chosen));
}

void launch(const stream& on, const std::vector<span>& reads, const std::vector<span>& writes,
            kernel launched) {
  detail::sim_stream& queue = detail::sim_of(on);
  if (!detail::sim_of(queue.device()).driver.reserve_stack(launched.stack_bytes)) {
    throw error("sim: no memory is left for a kernel's stack of " +
                detail::format_bytes(launched.stack_bytes) + " for each thread");
  }
  queue.enqueue([reads = detail::bytes_of(queue, reads),
                 writes = detail::bytes_of(queue, writes)](const detail::sim_moment& now) {
    detail::sim_history::fault found;
    const auto note = [&](detail::sim_history::fault fault) {
      if (!found) found = std::move(fault);
    };
    for (const auto& each : reads) note(each.read(now));
    for (const auto& each : writes) note(each.fill(now, 0));
    return found;
  });
}

stack_reservation reserve_stacks(const device& owner, const std::vector<kernel>& kernels,
                                 const std::function<void()>& warm_up) {
  detail::sim_driver& driver = driver_of(owner);
  std::optional<std::size_t> frame;
  for (const kernel& each : kernels) frame = std::max(frame.value_or(0), each.stack_bytes);
  return access::state(owner).stacks().reserve(
      frame,
      {.resident_threads = driver.options().resident_threads,
       .reserve = [&](std::size_t bytes) { return driver.reserve_stack(bytes); },
       .reserved_frame_bytes = [&] { return driver.stack_bytes(); },
       .free_bytes = [&] { return driver.options().memory_bytes - driver.used_bytes(); }},
      warm_up);
}

bool step(const device& owner) {
  return driver_of(owner).step();
}

std::vector<std::string> faults(const device& owner) {
  return driver_of(owner).faults();
}

void fail_call(const device& owner, std::size_t calls_before) {
  driver_of(owner).fail_call(calls_before);
}

queue_handle create_queue(const device& owner) {
  return driver_of(owner).create_queue();
}

void destroy_queue(const device& owner, queue_handle queue) {
  driver_of(owner).destroy_queue(queue);
}

stream adopt_stream(const device& owner, queue_handle queue, stream_options options) {
  return access::wrap(std::make_shared<detail::sim_stream>(
      access::state(owner).shared_from_this(), driver_of(owner), queue,
      detail::stream_traits{.eager = options.eager_fences, .borrowed = true}));
}

adopted_memory adopt_memory(const device& owner, std::size_t bytes) {
  if (bytes == 0) throw invalid_argument("sim cannot allocate 0 bytes");
  auto taken = detail::sim_of(access::state(owner)).allocate({.bytes = bytes});
  if (!taken) throw error("sim cannot allocate " + detail::format_bytes(bytes));
  return access::wrap(std::move(taken), bytes);
}

}  // namespace sim
}  // namespace weir
