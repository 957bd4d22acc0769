// Saying why a request failed, and what to do about it.

#include <string>

#include "memory/pool/pool_state.hpp"

namespace weir::detail {
namespace {

std::string unless_zero(const char* label, std::size_t bytes) {
  return bytes == 0 ? "" : std::string(", ") + label + " " + format_bytes(bytes);
}

}  // namespace

std::string pool_state::advice(std::size_t bytes) const {
  const std::size_t free = stats_.held_bytes - live_bytes_;
  const std::size_t available = at_least_zero(backing_.ledger_left());
  const std::size_t largest = backing_.traits().largest_allocation;
  const std::size_t siblings =
      excess(backing_.traits().account->usage().pool_bytes, stats_.held_bytes);
  const auto& budget = backing_.budget();
  const char* const usual = "free some buffers, or use a device with more memory";

  if (budget && bytes > excess(*budget, live_bytes_)) {
    return "raise the budget, free some buffers, or let some spill to the host";
  }
  if (bytes > largest) return "this device allows " + format_bytes(largest) + " in one block";
  if (device_.capturing()) return "no room can be made while a stream is being captured";
  if (siblings != 0 && bytes > free + available) {
    return "other pools hold " + format_bytes(siblings) + "; " + usual;
  }
  if (bytes > free + std::min(backing_.budget_left(), available)) return usual;
  return backing_.refused()
             ? "the driver has less memory than it reports; is it shared?"
             : "what is left lies between live blocks or is less than a page; allow more";
}

[[gnu::noinline]] out_of_memory pool_state::shortage(std::size_t bytes, stream_state* on,
                                                     const std::string& why) {
  const guard lock(lock_);
  out_of_memory failure = describe_shortage(bytes, on, why);
  if (backing_.recording && on != nullptr) record_failure(failure, *on, true);
  return failure;
}

out_of_memory pool_state::describe_shortage(std::size_t bytes, stream_state* on,
                                            const std::string& why) {
  order_.catch_up();
  std::size_t largest = 0;
  for_each_run(
      blocks_, shelf::parked, blocks_.shelf_count() - 1,
      [](const block& each) { return each.is_free(); },
      [&](const run& free) { largest = std::max(largest, free.bytes.size()); });
  const std::size_t pending = order_.pending_bytes(on != nullptr ? order_.lane_of(*on) : no_lane);
  const memory_usage whole = backing_.traits().account->usage();
  const auto& budget = backing_.budget();

  out_of_memory failure(
      "out of memory on " + device_.info().name + " (" + format_bytes(whole.capacity_bytes) +
      (budget ? ", budget " + format_bytes(*budget) : "") + "): asked for " + format_bytes(bytes) +
      "\n  live " + format_bytes(live_bytes_) + ", held " + format_bytes(stats_.held_bytes) +
      ", free " + format_bytes(stats_.held_bytes - live_bytes_) + " (largest block " +
      format_bytes(largest) + ", pending on other streams " + format_bytes(pending) + ")" +
      unless_zero("kernel stacks", whole.kernel_stack_bytes) +
      unless_zero("headroom", whole.headroom_bytes) +
      unless_zero("outside weir", whole.other_bytes) + "\n  " +
      (why.empty() ? advice(bytes) : why));
  failure.requested_bytes = bytes;
  failure.live_bytes = live_bytes_;
  failure.held_bytes = stats_.held_bytes;
  failure.largest_free_bytes = largest;
  failure.pending_bytes = pending;
  failure.budget_bytes = budget;
  return failure;
}

}  // namespace weir::detail
