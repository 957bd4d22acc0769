#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "device/access.hpp"
#include "device/graphs.hpp"

namespace weir::detail {

/// A stream for each queue of a trace. That of a private pool is a lane of a graph, as under
/// `weir.use_in_pytorch`, so the pool keeps its memory apart. A lane takes no commands.
class replay_queues {
 public:
  replay_queues(const device& on, std::size_t count, std::span<const std::uint16_t> private_pools) {
    for (std::size_t i = 0; i < count; ++i) {
      const stream& real = real_.emplace_back(on.make_stream());
      if (i >= private_pools.size() || private_pools[i] == 0) {
        streams_.push_back(real);
        continue;
      }
      graph_owner& graph =
          graphs_.try_emplace(private_pools[i], graph_rule::by_stream).first->second;
      streams_.push_back(
          access::wrap(std::shared_ptr<stream_state>(graph.state->lane_for(access::state(real)))));
    }
  }

  [[nodiscard]] const std::vector<stream>& streams() const { return streams_; }
  void synchronize() const {
    for (const stream& each : real_) each.synchronize();
  }

 private:
  std::vector<stream> real_;
  std::map<std::uint16_t, graph_owner> graphs_;
  std::vector<stream> streams_;
};

}  // namespace weir::detail
