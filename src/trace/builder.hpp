#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "trace/trace.hpp"

namespace weir::detail {

/// A stream as a trace names it.
struct recorded_stream {
  std::uint64_t handle = 0;
  /// Set only where one handle means a different stream in each thread.
  std::uint64_t thread = 0;

  bool operator<(const recorded_stream& other) const {
    return std::pair(handle, thread) < std::pair(other.handle, other.thread);
  }
};

/// Pairs frees with allocations by address, and keeps the figures. Every reader ends here.
class trace_builder {
 public:
  explicit trace_builder(trace_format format) { built_.format = format; }

  /// An allocation at a live address ends the earlier block, whose free went unrecorded.
  void allocate(std::uint64_t address, std::int64_t bytes, recorded_stream on = {});
  /// Without a stream, the free is on the stream of the allocation.
  void free(std::uint64_t address, std::optional<recorded_stream> on = std::nullopt);
  void out_of_memory() { ++built_.ooms; }
  trace finish();

 private:
  std::uint16_t queue_of(recorded_stream stream);
  void end_block(operation allocation, std::uint16_t queue);

  trace built_;
  std::unordered_map<std::uint64_t, operation> live_;
  std::size_t live_bytes_ = 0;
  std::vector<std::uint32_t> free_slots_;
  std::map<recorded_stream, std::uint16_t> queues_;
  std::unordered_set<std::uint64_t> allocating_handles_;
};

/// `a + b`, or `bad_trace` if that or its negative overflows.
std::int64_t add_bytes(std::int64_t a, std::int64_t b);

}  // namespace weir::detail
