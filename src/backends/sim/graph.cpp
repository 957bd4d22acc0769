#include "backends/sim/graph.hpp"

#include "backends/sim/device.hpp"
#include "backends/sim/stream.hpp"
#include "device/access.hpp"
#include "device/attention.hpp"

namespace weir {
namespace detail {

sim_graph::sim_graph(sim_driver& driver) : id(++driver.time), news(driver.news) {
  ++reasons_for_attention;
}

sim_graph::~sim_graph() {
  --reasons_for_attention;
  const std::lock_guard lock(news->lock);
  news->clock.join(finished);
  news->any = true;
}

}  // namespace detail

namespace sim {

using detail::access;

graph capture(const stream& origin, const std::function<void()>& record,
              const graph_memory& shared) {
  auto& first = detail::as_native<detail::sim_stream>(origin, "sim");
  if (first.is_captured()) first.refuse_in_capture("begin another capture on");
  const auto made = std::make_shared<detail::sim_graph>(first.driver());
  const auto end = [&] {
    for (const auto& each : std::exchange(made->captured, {})) each->leave_capture();
    first.end_capture();
  };
  first.begin_capture(access::shared_state(shared));
  try {
    first.enter_capture(*made);
    (void)first.lane();  // so that the graph knows its memory even if it allocates nothing
    record();
  } catch (...) {
    end();
    throw;
  }
  end();
  return access::make<graph>(made);
}

void replay(const stream& on, const graph& captured) {
  auto& queue = detail::as_native<detail::sim_stream>(on, "sim");
  const auto& commands = access::shared_state(captured);
  if (!commands || commands->news != queue.driver().news)
    throw invalid_argument("the graph was not captured on this device");
  if (queue.is_captured()) queue.refuse_in_capture("replay a graph on");
  queue.replay(commands);
}

}  // namespace sim
}  // namespace weir
