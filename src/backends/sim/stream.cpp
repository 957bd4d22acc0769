#include "backends/sim/stream.hpp"

#include <weir/error.hpp>

#include "backends/sim/graph.hpp"
#include "backends/sim/memory.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

struct sim_mark {
  sim_graph* graph;
  std::size_t step;
};

}  // namespace

sim_stream::sim_stream(std::shared_ptr<device_state> device, sim_driver& driver,
                       sim::queue_handle handle, stream_traits traits)
    : fenced_stream(std::move(device), traits),
      driver_(driver),
      handle_(handle),
      queue_(driver.find_queue(handle)),
      borrowed_(traits.borrowed) {
  expose();  // so that every fence is one that tests can count and fail
}

sim_stream::~sim_stream() {
  try {
    if (!borrowed_ && !process_is_exiting()) driver_.destroy_queue(handle_);
  } catch (const error&) {
    // The program has destroyed it, by a handle that was not its own.
  }
}

void sim_stream::enqueue(sim_effect effect) {
  sim_graph* const graph = capture_;
  if (graph == nullptr) return driver_.enqueue(handle_, *queue_, std::move(effect));
  graph->steps.push_back({sim_graph::step::work, branch_, std::move(effect), ++driver_.time});
}

void sim_stream::replay(const std::shared_ptr<sim_graph>& graph) {
  driver_.enqueue_graph(handle_, *queue_, graph);
}

void sim_stream::enter_capture(sim_graph& graph) {
  graph.captured.push_back(std::static_pointer_cast<sim_stream>(shared_from_this()));
  branch_ = graph.branches++;
  capture_ = &graph;
}

std::optional<std::uint64_t> sim_stream::capture_id() const {
  const sim_graph* const graph = capture_;
  return graph != nullptr ? std::optional(graph->id) : std::nullopt;
}

void sim_stream::give_to_graph(const std::shared_ptr<void>& token, const graph_state& memory) {
  capture_.load()->token = token;
  capture_.load()->memory = &memory;
}

std::shared_ptr<void> sim_stream::mark_in_capture() {
  sim_graph& graph = *capture_;
  graph.steps.push_back({sim_graph::step::mark, branch_});
  return std::make_shared<sim_mark>(sim_mark{&graph, graph.steps.size() - 1});
}

void sim_stream::wait_in_capture(void* mark) {
  const auto [graph, step] = *static_cast<const sim_mark*>(mark);
  if (capture_ == nullptr) enter_capture(*graph);
  graph->steps.push_back({.what = sim_graph::step::wait, .branch = branch_, .waits_for = step});
}

void sim_stream::upload(const location& to, const void* from) {
  enqueue([to = sim_bytes(to), from](const sim_moment& now) { return to.write(now, from); });
}

void sim_stream::download(void* to, const location& from) {
  enqueue([to, from = sim_bytes(from)](const sim_moment& now) { return from.read(now, to); });
}

void sim_stream::fill(const location& to, std::uint8_t value) {
  enqueue([to = sim_bytes(to), value](const sim_moment& now) { return to.fill(now, value); });
}

void sim_stream::relocate(const location& to, const location& from) {
  enqueue([to = sim_bytes(to), from = sim_bytes(from)](const sim_moment& now) {
    return to.copy(now, from);
  });
}

// Simulated work takes no time, and runs only while the host waits.
void sim_stream::wait_on_host_until(epoch sealed,
                                    std::chrono::steady_clock::time_point /*deadline*/) {
  if (const auto found = next_to_wait_for(sealed)) {
    driver_.host_waits_for(found->fence, sim_call::bounded_host_wait);
  }
  poll();
}

sim_fence sim_stream::enqueue_fence() {
  if (capture_ != nullptr) refuse_in_capture("put a fence on");
  return driver_.enqueue_fence(handle_, *queue_);
}

bool sim_stream::is_passed(const sim_fence& fence) {
  return driver_.is_passed(fence);
}

void sim_stream::host_waits_for(const sim_fence& fence) {
  driver_.host_waits_for(fence);
}

void sim_stream::enqueue_wait(const sim_fence& fence) {
  if (capture_ != nullptr) refuse_in_capture("add a wait to");
  driver_.enqueue_wait(handle_, *queue_, fence);
}

}  // namespace weir::detail
