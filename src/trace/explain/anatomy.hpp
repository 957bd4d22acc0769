// A job's last steps, with what each block is for, so that remedies can be tried on them.
#pragma once

#include <map>

#include "trace/explain/explain.hpp"

namespace weir::detail {

struct job_block {
  std::uint64_t bytes = 0;
  moment born = 0;
  moment died = never;
  stack_id stack = 0;
  std::uint16_t stream = 0;
  work doing = work::unknown;
  category kind = category::other;

  // In a forward pass that has layers.
  std::uint32_t layer = no_layer;  ///< Its place in `anatomy::layers`.
  bool is_saved = false;           ///< It outlives the pass.
  bool is_output = false;          ///< Of its layer.

  bool is_a_score = false;  ///< Of attention, or the gradient of one.
  bool is_a_logit = false;
  bool follows_the_batch = false;
  bool may_go_soon = false;  ///< It counts by half in a peak, and whole in a replay.
  bool lasts = false;        ///< Through all later steps. So it counts from the start.

  static constexpr std::uint32_t no_layer = UINT32_MAX;

  /// Blocks that have the same are the same tensor of another layer or step.
  using identity = std::pair<stack_id, std::uint64_t>;
  [[nodiscard]] identity key() const { return {stack, bytes}; }
  [[nodiscard]] bool is_forward() const { return doing == work::forward && born != 0; }
  [[nodiscard]] bool is_state() const {
    return kind == category::weights || kind == category::gradients || kind == category::optimizer;
  }
  [[nodiscard]] bool is_in_a_layer() const { return layer != no_layer; }
  [[nodiscard]] bool is_temporary_of_the_optimizer() const {
    return doing == work::optimizer_step && kind == category::other;
  }
};

using job_blocks = std::vector<job_block>;

struct forward_layer {
  moment first = 0;
  moment last = 0;
  std::uint32_t pass = 0;
  std::uint32_t number = 0;  ///< In its pass.
};

/// Where a trace ends at a failure, what the job was sure to allocate next is added: the layers
/// that were still to come, and the rest of its loss or of Adam's state.
struct anatomy {
  static constexpr moment most_events = 200'000;
  static constexpr std::size_t least_layers = 3;

  /// Up to `until`, and with `request` if that is not null.
  anatomy(const history& past, const explanation& found, moment until,
          const failed_request* request);

  const stack_table& stacks;
  job_blocks blocks;  ///< In the order of their births.
  moment skipped;     ///< Its moments count from this one of the trace.
  moment end = 0;
  moment last_step = never;  ///< Where the last forward pass begins.
  std::vector<forward_layer> layers;
  std::uint32_t passes = 0;
  std::size_t layers_in_a_pass = 0;
  std::uint64_t layer_bytes = 0;   ///< What the last whole one saves.
  std::uint64_t output_bytes = 0;  ///< Of that layer.

  std::map<std::uint64_t, std::size_t> weight_sizes;  ///< How many there are of each.
  std::uint64_t weight_bytes = 0;
  std::uint64_t gradient_bytes = 0;       ///< The most that are ever live.
  std::uint64_t square_bytes = 0;         ///< Of a matrix as high and wide as the model.
  std::size_t bytes_for_each_weight = 0;  ///< 0 if the sizes do not tell.
  bool has_autocast = false;
  bool has_forward = false;
  bool has_backward = false;
  bool keeps_no_graph = false;  ///< Its layers free nearly all that they make, as in inference.
  /// Whether a whole step like the last one is known, and so all that the job needs.
  bool is_whole = false;

  [[nodiscard]] std::uint64_t largest_weight() const {
    return weight_sizes.empty() ? 0 : weight_sizes.rbegin()->first;
  }
  [[nodiscard]] bool has_weights_of(std::uint64_t bytes) const {
    const auto found = weight_sizes.find(bytes);
    return found != weight_sizes.end() && found->second >= least_layers;
  }
  [[nodiscard]] bool mentions(const job_block& block,
                              std::initializer_list<std::string_view> words) const {
    return stacks.mentions(block.stack, words);
  }
  [[nodiscard]] bool is_a_cast(const job_block& block) const {
    return has_autocast && weight_sizes.contains(2 * block.bytes) &&
           mentions(block, {"/linear.py", "/conv.py"});
  }
};

// The constructor's steps, once the layers are known. These are in roles.cpp,
void mark_scores(anatomy& job);
void mark_logits(anatomy& job);
void mark_what_follows_the_batch(anatomy& job);
// and these in sequel.cpp.
void add_what_was_to_come(anatomy& job);
void add_the_rest_of_the_loss(anatomy& job, const job_block& request);
void add_a_layers_gradients(anatomy& job);

std::uint64_t peak_of(const job_blocks& blocks, moment end);
/// By a replay on the allocator that the trace had, with the last step once more.
bool runs_on(std::uint64_t card_bytes, const job_blocks& blocks, const anatomy& job,
             const history& past);

}  // namespace weir::detail
