// The property test's graphs.
#pragma once

#include <cstdint>
#include <vector>

#include <weir/sim.hpp>

#include "memory/scratch_steps.hpp"

namespace weir::test {

/// Graphs that share their memory, and the blocks that they have left live.
class graph_family {
 public:
  /// On the first stream, and forking to the second.
  void capture(const scratch_setting& given, std::uint32_t seed);
  /// After the family's last launch, whichever stream that was on.
  void replay(const stream& on, std::uint32_t choice);
  /// Has the stream read a result, and then frees that.
  void use_a_result(const stream& on);
  [[nodiscard]] bool has_graphs() const { return !graphs_.empty(); }
  [[nodiscard]] bool has_results() const { return !results_.empty(); }
  [[nodiscard]] std::size_t live_bytes(const pool& of) const;

 private:
  void note_use(const stream& on);

  graph_memory memory_;
  std::vector<sim::graph> graphs_;
  std::vector<buffer> results_;
  event last_use_;
};

}  // namespace weir::test
