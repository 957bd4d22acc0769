// Plays a history on the model of PyTorch's allocator.
#pragma once

#include <cstdint>
#include <optional>

#include "trace/read/torch_settings.hpp"
#include "trace/replay/torch_allocator.hpp"
#include "trace/replay/whole_run.hpp"

namespace weir::detail {

struct torch_trial {
  torch_settings settings;
  std::optional<std::uint64_t> card_bytes{};
  caught_failures caught = caught_failures::left_out;
  /// Where it would run out, the card becomes just large enough.
  bool enlarges_card = false;
};

struct torch_outcome : run_outcome {
  std::uint64_t card_bytes = 0;  ///< In the end.
  std::size_t addresses_reproduced = 0;
};

/// Under the recorded settings, a trial starts in the recorded state if that fits, and takes the
/// recorded addresses for its segments. Under others, it starts by allocating the older blocks.
class torch_replay {
 public:
  /// Plays the history as it was recorded, to learn whose allocator that was.
  torch_replay(const whole_run& run, const history& past);

  [[nodiscard]] torch_outcome play(const torch_trial& trial) const;
  /// Only for a trace of PyTorch's that tells what was held. Its card is the most that was held,
  /// which refuses exactly what the real one did.
  [[nodiscard]] const std::optional<torch_outcome>& as_recorded() const { return as_recorded_; }

 private:
  const whole_run& run_;
  const history& past_;
  torch_kind kind_ = torch_kind::up_to_2_11;
  std::optional<torch_outcome> as_recorded_;
};

}  // namespace weir::detail
