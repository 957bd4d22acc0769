#include "scan/runs.hpp"

#include <algorithm>
#include <bit>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// One core scans this much in the time that a second launch would cost.
constexpr std::size_t one_core_bytes = 512 * kib;

std::size_t most_runs(unsigned lanes) {
  return lanes == 1 ? 128 : 1024;
}

}  // namespace

unsigned lanes_for(item_layout item, std::size_t most_lanes) {
  if (most_lanes < 16) return 1;
  const std::size_t wanted = item.bytes <= 32 ? 256 : 128;
  return static_cast<unsigned>(std::min(wanted, std::bit_floor(most_lanes)));
}

item_layout aligned_as_a_vector(item_layout item) {
  return {item.bytes, std::size_t{1} << std::countr_zero(item.bytes)};
}

std::string run_definitions(item_layout item, bool widens, unsigned lanes) {
  return "#define WEIR_ITEM_BYTES " + std::to_string(item.bytes) + "\n#define WEIR_LANES " +
         std::to_string(lanes) + "\n#define WEIR_LANE_ITEMS " +
         std::to_string(run_lane_items(item.bytes)) + "\n#define WEIR_LOCAL_ITEMS " +
         std::to_string(run_local_items(item.bytes, lanes)) +
         (widens
              ? "\n#define WEIR_WIDENS 1\n#define WEIR_WIDEN(number) (item)(number)"
              : "\n#define WEIR_WIDENS 0\n#define WEIR_WIDEN(number) *(WEIR_GLOBAL const item*)0") +
         "\n#line 1\n";
}

std::size_t run_shape::partials(std::size_t count) const {
  return std::min(parts_of(count, step_items), most_runs(lanes));
}

std::size_t run_shape::groups(std::size_t count, std::size_t item_bytes) const {
  // PoCL 3.1 can abort when a kernel runs on several queues and its grid is wider than any before.
  if (lanes == 1) return count * item_bytes <= one_core_bytes ? 1 : most_runs(lanes);
  return parts_of(count, parts_of(count, most_runs(lanes) * step_items) * step_items);
}

run_shape run_scan_engine::shape() const {
  return {lanes_, lanes_ == 1 ? 64 : lanes_ * run_lane_items(item().bytes)};
}

std::size_t run_scan_engine::workspace_bytes(std::size_t count) const noexcept {
  return shape().partials(count) * item().bytes;
}

void run_scan_engine::enqueue(const scan_job& job, stream_state& on) const {
  const std::size_t groups = job.workspace.size == 0 ? 1 : shape().groups(job.count, item().bytes);
  if (groups != 1) launch(job, {groups, reduce_mode, false}, on);
  launch(job, {groups, job.inclusive ? inclusive_mode : exclusive_mode, job.has_initial}, on);
}

}  // namespace weir::detail
