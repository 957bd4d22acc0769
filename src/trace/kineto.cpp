// PyTorch profiler traces: the memory events of the busiest device, in time order.

#include <algorithm>
#include <map>

#include "trace/builder.hpp"
#include "trace/kineto_events.hpp"
#include "trace/readers.hpp"

namespace weir::detail {
namespace {

constexpr std::int64_t host_type = 0;

using device_key = std::pair<std::int64_t, std::int64_t>;  // type and id

device_key device_of(const kineto_event& event) {
  return {event.device_type, event.device_id};
}

/// For each accelerator with memory events; for the host if there is none.
std::map<device_key, std::size_t> count_allocations(const std::deque<kineto_event>& events) {
  std::map<device_key, std::size_t> counts;
  for (const kineto_event& event : events) {
    if (!event.failed) counts[device_of(event)] += event.bytes > 0 ? 1 : 0;
  }
  const auto is_host = [](const auto& entry) { return entry.first.first == host_type; };
  if (!std::all_of(counts.begin(), counts.end(), is_host)) std::erase_if(counts, is_host);
  return counts;
}

}  // namespace

trace read_kineto(unpacked_file& json) {
  std::deque<kineto_event> events = find_kineto_events(json);
  std::erase_if(events, [](const kineto_event& event) { return event.bytes == 0; });
  const auto counts = count_allocations(events);
  if (counts.empty()) {
    throw bad_trace(
        "the profile has no memory events; record it with "
        "torch.profiler.profile(profile_memory=True) and export_chrome_trace()");
  }
  const device_key device =
      std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) {
        return a.second < b.second;
      })->first;
  std::erase_if(events, [&](const kineto_event& event) { return device_of(event) != device; });
  // The file is grouped by thread, and many events share a time.
  const auto earlier = [](const kineto_event& a, const kineto_event& b) { return a.time < b.time; };
  if (!std::is_sorted(events.begin(), events.end(), earlier)) {
    std::stable_sort(events.begin(), events.end(), earlier);
  }

  trace_builder builder(trace_format::kineto);
  std::int64_t peak_reserved = 0;
  std::optional<std::int64_t> at_start;
  for (const kineto_event& event : events) {
    if (event.failed) {
      builder.out_of_memory();
      continue;
    }
    if (!event.has_address) {
      throw bad_trace(
          "the memory events have no addresses, so frees cannot be paired with allocations; "
          "record the profile with a newer PyTorch");
    }
    if (!at_start) at_start = add_bytes(event.total_allocated, -event.bytes);
    peak_reserved = std::max(peak_reserved, event.total_reserved);
    const auto address = static_cast<std::uint64_t>(event.address);
    if (event.bytes > 0) {
      builder.allocate(address, event.bytes);
    } else {
      builder.free(address);
    }
  }

  trace read = builder.finish();
  read.device = device.second;
  read.other_devices = counts.size() - 1;
  read.bytes_at_start = at_start.value_or(0);
  if (peak_reserved != 0) read.recorded_peak_reserved_bytes = peak_reserved;
  return read;
}

}  // namespace weir::detail
