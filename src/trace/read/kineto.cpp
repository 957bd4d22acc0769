// PyTorch profiler traces: the memory events of one device, in time order.

#include <algorithm>
#include <map>

#include "core/sizes.hpp"
#include "trace/read/builder.hpp"
#include "trace/read/kineto_events.hpp"
#include "trace/read/readers.hpp"

namespace weir::detail {
namespace {

constexpr std::int64_t host_type = 0;

/// The accelerators of the busiest type; the host if there is none.
std::int64_t busiest_type(const std::deque<kineto_event>& events) {
  std::map<std::pair<std::int64_t, std::int64_t>, std::size_t> counts;  // by type and id
  for (const kineto_event& event : events) {
    if (event.bytes == 0 || event.device_type == host_type) continue;
    counts[{event.device_type, event.device_id}] += event.bytes > 0 ? 1 : 0;
  }
  const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
  return counts.empty() ? host_type
                        : std::max_element(counts.begin(), counts.end(), fewer)->first.first;
}

double seconds_of(kineto_time time) {
  return static_cast<double>(time.first) * 1e-6 + time.second * 1e-6;
}

void note_totals(const kineto_event& event, trace_builder& builder, history& details) {
  builder.set_time(seconds_of(event.time));
  auto& totals = details.held_totals;
  const std::uint64_t held = at_least_zero(event.total_reserved);
  if (held == 0 || (!totals.empty() && totals.back().second == held)) return;
  totals.emplace_back(totals.empty() ? 0 : details.events + 1, held);
}

trace read_kineto_device(const std::vector<const kineto_event*>& events,
                         std::deque<kineto_span>& spans, history* details) {
  trace_builder builder(trace_format::kineto, details);
  std::vector<stack_id> stacks(events.size());
  if (details != nullptr) {
    stacks = stacks_around(events, spans, details->stacks);
    for (const kineto_span& each : spans)
      builder.add_annotation(details->stacks.frames()[each.frame], seconds_of(each.start));
    if (events.front()->device_type != host_type) details->settings.emplace();
  }
  auto next_stack = stacks.begin();
  std::int64_t peak_reserved = 0;
  std::optional<std::int64_t> at_start;
  for (const kineto_event* each : events) {
    const kineto_event& event = *each;
    const stack_id stack = *next_stack++;
    if (details != nullptr) note_totals(event, builder, *details);
    if (event.failed) {
      failed_request failed{.bytes = at_least_zero(event.bytes), .stack = stack};
      if (event.total_reserved > 0) {
        failed.free_bytes =
            excess(at_least_zero(event.total_reserved), at_least_zero(event.total_allocated));
      }
      builder.out_of_memory(failed);
      continue;
    }
    if (!event.has_address) {
      throw bad_trace(
          "the memory events have no addresses, so frees cannot be paired with allocations; "
          "record the profile with a newer PyTorch");
    }
    const std::int64_t negated = -add_bytes(event.bytes, 0);
    if (!at_start) at_start = add_bytes(event.total_allocated, negated);
    peak_reserved = std::max(peak_reserved, event.total_reserved);
    const auto address = static_cast<std::uint64_t>(event.address);
    if (event.bytes > 0) {
      builder.allocate(address, event.bytes, {}, stack);
    } else {
      builder.free(address, std::nullopt, negated);
    }
  }
  // Of older blocks that are never freed, only the sum is known.
  if (details != nullptr && at_start > builder.older_bytes()) {
    builder.add_older(0, *at_start - builder.older_bytes(), {}, 0);
  }

  trace read = builder.finish();
  read.bytes_at_start = at_start.value_or(0);
  if (peak_reserved != 0) read.recorded_peak_reserved_bytes = peak_reserved;
  return read;
}

}  // namespace

trace read_kineto(unpacked_file& json, const read_options& options) {
  kineto_profile found =
      read_kineto_profile(json, options.details != nullptr ? &options.details->stacks : nullptr);
  const std::deque<kineto_event>& events = found.events;
  const std::int64_t type = busiest_type(events);
  device_counts allocations;
  std::map<std::int64_t, std::vector<const kineto_event*>> by_device;
  for (const kineto_event& event : events) {
    if (event.bytes == 0 || event.device_type != type) continue;
    by_device[event.device_id].push_back(&event);
    allocations[event.device_id] += event.bytes > 0 && !event.failed ? 1 : 0;
  }
  if (allocations.empty()) {
    throw bad_trace(
        "the profile has no memory events; record it with "
        "torch.profiler.profile(profile_memory=True) and export_chrome_trace()");
  }
  return read_one_device(allocations, options, [&](std::int64_t device, history* details) {
    // The file is grouped by thread, and many events share a time.
    const auto earlier = [](const kineto_event* a, const kineto_event* b) {
      return a->time < b->time;
    };
    auto& own = by_device[device];
    if (!std::is_sorted(own.begin(), own.end(), earlier))
      std::stable_sort(own.begin(), own.end(), earlier);
    return read_kineto_device(own, found.spans, details);
  });
}

}  // namespace weir::detail
