#include "device/capture_book.hpp"

#include <algorithm>
#include <mutex>

#include "device/attention.hpp"
#include "device/graphs.hpp"

namespace weir::detail {

/// `<weir/scratchpad.hpp>` reads this.
extern WEIR_API std::atomic<std::uint32_t> declared_captures;
std::atomic<std::uint32_t> declared_captures{0};

/// One graph's hold on its memory. The driver lets go of it, on a thread that may not call it.
struct capture_book::claim {
  std::shared_ptr<graph_owner> memory;
  /// What earlier graphs have freed lies before these, and they never run beside this one.
  std::vector<graph_state::mark> earlier;
};

void capture_book::declare(stream_state* origin, std::shared_ptr<graph_owner> memory) {
  const std::lock_guard lock(lock_);
  declared_.push_back({origin, std::move(memory)});
  ++declared_count_;
  ++declared_captures;
  ++reasons_for_attention;
}

void capture_book::end(const stream_state* origin) noexcept {
  const std::lock_guard lock(lock_);
  const auto last = std::find_if(declared_.rbegin(), declared_.rend(),
                                 [&](const declaration& each) { return each.origin == origin; });
  declared_.erase(std::next(last).base());
  --declared_count_;
  --declared_captures;
  --reasons_for_attention;
}

std::shared_ptr<graph_lane> capture_book::lane_for(stream_state& real, std::uint64_t capture) {
  const std::lock_guard lock(lock_);
  if (real.lane_ && real.lane_capture_ == capture) return real.lane_;
  const std::shared_ptr<claim> graph = claim_for(real, capture);
  const std::shared_ptr<graph_lane> lane = graph->memory->state->lane_for(real);
  for (const auto& [known, passed] : graph->earlier) {
    if (const auto other = known.lock()) lane->wait_for(*other, passed);
  }
  real.lane_capture_ = capture;
  return real.lane_ = lane;
}

std::shared_ptr<capture_book::claim> capture_book::claim_for(stream_state& real,
                                                             std::uint64_t capture) {
  if (claims_.size() >= sweeps_at_) {
    std::erase_if(claims_, [](const auto& each) { return each.second.expired(); });
    sweeps_at_ = 2 * claims_.size() + 16;
  }
  std::weak_ptr<claim>& listed = claims_[capture];
  if (auto known = listed.lock()) return known;
  std::shared_ptr<graph_owner> memory;
  for (const declaration& each : declared_) {
    if (each.memory && each.origin->capture_id() == capture) memory = each.memory;
  }
  if (!memory) memory = std::make_shared<graph_owner>(graph_rule::between_graphs);
  if (std::ranges::count(declared_, memory, &declaration::memory) == 1)
    memory->state->release_lanes();
  const auto made = std::make_shared<claim>(claim{memory, memory->state->seal_lanes()});
  real.give_to_graph(made, *memory->state);
  listed = made;
  return made;
}

}  // namespace weir::detail
