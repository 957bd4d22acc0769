#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/sim/driver.hpp"

namespace weir::detail {

class sim_stream;

/// Captured commands, on one branch for each stream. The origin's is the first.
class sim_graph {
 public:
  struct step {
    enum kind { work, mark, wait };

    kind what;
    std::size_t branch;
    sim_effect effect = nullptr;
    std::uint64_t captured_at = 0;
    std::size_t waits_for = 0;  ///< The number of a step that is a mark.
  };

  explicit sim_graph(sim_driver& driver);
  sim_graph(const sim_graph&) = delete;
  sim_graph& operator=(const sim_graph&) = delete;
  /// Each queued command holds the graph, so this comes after them all, and the host learns that.
  ~sim_graph();

  const std::uint64_t id;
  const std::shared_ptr<sim_news> news;
  std::vector<step> steps;
  std::size_t branches = 0;
  std::vector<std::shared_ptr<sim_stream>> captured;  ///< By branch, until the capture ends.
  const void* memory = nullptr;
  std::shared_ptr<void> token;
  sim_clock finished;  ///< Under the driver's lock.
};

}  // namespace weir::detail
