#include "device/graphs.hpp"

#include <mutex>

#include <weir/graph_memory.hpp>

#include "device/access.hpp"
#include "os/process_exit.hpp"
#include "os/service_thread.hpp"

namespace weir {

graph_memory::graph_memory()
    : state_(std::make_shared<detail::graph_owner>(detail::graph_rule::between_graphs)) {}

namespace detail {
namespace {

class captured_point final : public timeline {
 public:
  captured_point(stream_state& real, std::shared_ptr<graph_lane> lane)
      : real_(real.shared_from_this()),
        lane_(std::move(lane)),
        capture_(real.capture_id()),
        mark_(real.mark_in_capture()) {}

  [[nodiscard]] bool is_captured_point() const override { return true; }
  bool has_passed(epoch /*point*/) override { refuse(); }
  void wait_on_host(epoch /*point*/) override { refuse(); }

  void hold_back(stream_state& waiter, epoch point) override {
    check_device("the event", real_->device(), waiter.device());
    const std::optional<std::uint64_t> its = waiter.capture_id();
    if (real_->capture_id() != capture_ || (its && its != capture_)) refuse();
    waiter.join_capture(mark_.get());
    waiter.lane()->wait_for(*lane_, point);
  }

 private:
  [[noreturn]] static void refuse() {
    throw invalid_argument("an event from a capture can only be waited for by a stream, inside it");
  }

  std::shared_ptr<stream_state> real_;
  std::shared_ptr<graph_lane> lane_;
  std::optional<std::uint64_t> capture_;
  std::shared_ptr<void> mark_;
};

}  // namespace

event record_in_capture(stream_state& real, const std::shared_ptr<graph_lane>& lane) {
  const epoch point = lane->seal();
  return access::event_at(std::make_shared<captured_point>(real, lane), point);
}

std::shared_ptr<graph_lane> graph_state::lane_for(stream_state& real) {
  const std::lock_guard lock(lanes_lock_);
  std::erase_if(lanes_, [](const known_lane& each) { return each.lane.expired(); });
  for (const std::uint64_t wanted : {real.id(), std::uint64_t{0}}) {
    for (known_lane& each : lanes_) {
      auto known = each.stream == wanted ? each.lane.lock() : nullptr;
      if (!known) continue;
      each.stream = real.id();
      return known;
    }
  }
  auto made = std::make_shared<graph_lane>(real, shared_from_this());
  lanes_.push_back({real.id(), made});
  return made;
}

void graph_state::release_lanes() {
  const std::lock_guard lock(lanes_lock_);
  for (known_lane& each : lanes_) each.stream = 0;
}

std::vector<graph_state::mark> graph_state::seal_lanes() {
  const std::lock_guard lock(lanes_lock_);
  std::vector<mark> marks;
  for (const known_lane& each : lanes_) {
    if (const auto lane = each.lane.lock()) marks.push_back({lane, lane->seal()});
  }
  return marks;
}

void graph_state::keep_until_end(const std::shared_ptr<void>& object) {
  const std::lock_guard lock(kept_lock_);
  if (!ended_) kept_.push_back(object);
}

// NOLINTNEXTLINE(bugprone-exception-escape): letting go on this thread would be worse
void graph_state::end() noexcept {
  const std::lock_guard lock(kept_lock_);
  ended_ = true;
  ++ended_graph_memories;
  if (kept_.empty()) return;
  auto objects = std::make_shared<std::vector<std::shared_ptr<void>>>(std::move(kept_));
  try {
    service_thread::for_releases().add([objects] { return objects->clear(), false; });
  } catch (const std::system_error&) {
    keep_until_exit(objects);
  }
}

graph_lane::graph_lane(stream_state& real, std::shared_ptr<graph_state> graph)
    : stream_state(real.device().shared_from_this(), {}),
      real_(real.weak_from_this()),
      graph_(std::move(graph)) {
  guard_for_good();
}

bool graph_lane::retain_until_done(const std::shared_ptr<void>& object) {
  graph_->keep_until_end(object);
  return true;
}

void graph_lane::refuse() {
  throw error("memory that belongs to a graph cannot be waited for");
}

}  // namespace detail
}  // namespace weir
