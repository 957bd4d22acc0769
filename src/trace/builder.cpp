#include "trace/builder.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "trace/limits.hpp"

namespace weir::detail {

std::int64_t add_bytes(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || sum == INT64_MIN) {
    throw bad_trace("the sizes add up to 8 EiB or more");
  }
  return sum;
}

void trace_builder::allocate(std::uint64_t address, std::int64_t bytes, recorded_stream on) {
  if (bytes < 0) throw bad_trace(fmt::format("the size {} is negative", bytes));
  const auto [entry, is_new] = live_.try_emplace(address);
  if (!is_new) end_block(entry->second, entry->second.stream);
  if (free_slots_.empty()) free_slots_.push_back(static_cast<std::uint32_t>(built_.slots++));
  entry->second = {static_cast<std::size_t>(bytes), free_slots_.back(), queue_of(on), false};
  free_slots_.pop_back();
  built_.operations.push_back(entry->second);

  ++built_.allocations;
  allocating_handles_.insert(on.handle);
  live_bytes_ = static_cast<std::size_t>(add_bytes(static_cast<std::int64_t>(live_bytes_), bytes));
  built_.peak_live_bytes = std::max(built_.peak_live_bytes, live_bytes_);
  built_.largest_block_bytes = std::max(built_.largest_block_bytes, entry->second.bytes);
}

void trace_builder::free(std::uint64_t address, std::optional<recorded_stream> on) {
  ++built_.frees;
  const auto entry = live_.find(address);
  if (entry == live_.end()) {
    ++built_.unmatched_frees;
    return;
  }
  end_block(entry->second, on ? queue_of(*on) : entry->second.stream);
  live_.erase(entry);
}

trace trace_builder::finish() {
  built_.streams = allocating_handles_.size();
  built_.queues = queues_.size();
  return std::move(built_);
}

std::uint16_t trace_builder::queue_of(recorded_stream stream) {
  const auto entry = queues_.try_emplace(stream, static_cast<std::uint16_t>(queues_.size())).first;
  if (queues_.size() > trace_limits::streams) {
    throw bad_trace(fmt::format("more streams than the limit of {}", trace_limits::streams));
  }
  return entry->second;
}

void trace_builder::end_block(operation allocation, std::uint16_t queue) {
  built_.operations.push_back({allocation.bytes, allocation.slot, queue, true});
  free_slots_.push_back(allocation.slot);
  live_bytes_ -= allocation.bytes;
}

}  // namespace weir::detail
