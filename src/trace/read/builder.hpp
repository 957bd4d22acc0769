#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "trace/read/history.hpp"
#include "trace/read/trace.hpp"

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
  explicit trace_builder(trace_format format, history* details = nullptr) : details_(details) {
    built_.format = format;
  }

  /// An allocation at a live address ends the earlier block, whose free went unrecorded.
  void allocate(std::uint64_t address, std::int64_t bytes, recorded_stream on = {},
                stack_id stack = 0);
  /// Without a stream, the free is on the stream of the allocation. `bytes` is for a block
  /// that is older than the trace.
  void free(std::uint64_t address, std::optional<recorded_stream> on = std::nullopt,
            std::int64_t bytes = 0);
  void out_of_memory(failed_request failed, recorded_stream on = {});
  trace finish();

  [[nodiscard]] bool is_live(std::uint64_t address) const { return live_.contains(address); }
  std::uint16_t queue_of(recorded_stream stream);

  // Only for a history.

  /// Of the next events, in seconds.
  void set_time(std::optional<double> now) { now_ = now; }
  /// An annotation that began at that time. Call it before the events.
  void add_annotation(std::string_view name, double seconds);
  /// A block that was live before the trace, unless one is known there.
  void add_older(std::uint64_t address, std::int64_t bytes, recorded_stream on, stack_id stack);
  [[nodiscard]] std::int64_t older_bytes() const { return older_bytes_; }
  /// The program has freed the block, but it is not reusable yet.
  void give_back(std::uint64_t address, bool unless_known);
  void change_holding(holding_change change, std::optional<recorded_stream> owner);

 private:
  moment tick();
  void free_older(std::uint64_t address, std::int64_t bytes, std::optional<recorded_stream> on);
  void end_block(operation allocation, std::uint16_t queue);

  trace built_;
  std::unordered_map<std::uint64_t, operation> live_;
  std::size_t live_bytes_ = 0;
  std::vector<std::uint32_t> free_slots_;
  std::map<recorded_stream, std::uint16_t> queues_;
  std::unordered_set<std::uint64_t> allocating_handles_;

  history* details_;
  std::vector<std::size_t> block_in_slot_;
  std::unordered_map<std::uint64_t, std::size_t> older_;  // that are still live
  std::int64_t older_bytes_ = 0;
  std::optional<double> start_;
  std::optional<double> now_;
  std::multimap<double, step_mark> coming_marks_;
};

/// `a + b`, or `bad_trace` if that or its negative overflows.
std::int64_t add_bytes(std::int64_t a, std::int64_t b);

}  // namespace weir::detail
