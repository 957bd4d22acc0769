// What each block of a training run is for, by the work that made it and by how long it lives.

#include <algorithm>
#include <unordered_set>

#include "trace/explain/explain.hpp"

namespace weir::detail {
namespace {

bool is_optimizers(work doing) {
  return doing == work::optimizer_step || doing == work::making_optimizer_state;
}

/// The first that does not end before `when`.
std::vector<training_pass>::const_iterator pass_from(const std::vector<training_pass>& passes,
                                                     moment when) {
  return std::ranges::partition_point(passes,
                                      [&](const training_pass& each) { return each.next <= when; });
}

class categoriser {
 public:
  categoriser(const history& past, const training_passes& passes) : past_(past), passes_(passes) {
    for (const block_life& each : past.blocks) {
      if (doing(each) == work::making_weights) weight_sizes_.insert(each.bytes);
      knows_all_weights_ &= each.born != 0 || each.stack != 0;
    }
    knows_all_weights_ &= !weight_sizes_.empty();
    const auto later = [&](const block_life& each) {
      return each.born > past.failures.back().when;
    };
    if (!past.failures.empty() && std::ranges::none_of(past.blocks, later)) end_ = never;
  }

  [[nodiscard]] category of(const block_life& block) const {
    const work made_in = doing(block);
    if (made_in == work::making_weights) return category::weights;
    if (made_in == work::making_optimizer_state) return category::optimizer;
    // An older block has a stack only if it reaches the dump.
    if (block.born == 0 && past_.events != 0 && made_in == work::optimizer_step)
      return category::optimizer;
    if (block.born == 0 && past_.events != 0) return category::other;
    if (made_in == work::optimizer_step)
      return outlives(block, passes_.optimizer) ? category::optimizer : category::other;
    if (made_in == work::forward)
      return stays_for_good(block) ? category::other : category::activations;
    if (made_in == work::backward)
      return is_gradient(block) ? category::gradients : category::other;
    // What the next backward pass frees was saved for it.
    const auto next = pass_from(passes_.backward, block.born);
    const bool saved =
        next != passes_.backward.end() && next->first < block.died && block.died < next->last;
    return saved ? category::activations : category::other;
  }

 private:
  [[nodiscard]] work doing(const block_life& block) const {
    return past_.stacks.stacks()[block.stack].doing;
  }

  /// A pass that a failure cut off is outlived by nothing.
  [[nodiscard]] bool outlives(const block_life& block,
                              const std::vector<training_pass>& passes) const {
    const auto own = pass_from(passes, block.born);
    return own != passes.end() && block.died > std::min(own->next, end_);
  }

  /// As the workspace of cuBLAS does, or a leak.
  [[nodiscard]] bool stays_for_good(const block_life& block) const {
    const auto own = pass_from(passes_.backward, block.born);
    return passes_.backward.end() - own > 1 && block.died > own[1].last;
  }

  [[nodiscard]] bool is_gradient(const block_life& block) const {
    const auto own = pass_from(passes_.backward, block.born);
    if (own == passes_.backward.end() || block.died < own->last) return false;
    return weight_sizes_.contains(block.bytes) ||
           (!knows_all_weights_ && outlives(block, passes_.backward));
  }

  const history& past_;
  const training_passes& passes_;
  std::unordered_set<std::uint64_t> weight_sizes_;
  bool knows_all_weights_ = true;
  moment end_ = past_.events;
};

}  // namespace

training_passes find_passes(const history& past) {
  training_passes found;
  const auto& stacks = past.stacks.stacks();
  const auto note = [](std::vector<training_pass>& passes, moment when, bool inside, bool ends) {
    const bool open = !passes.empty() && passes.back().next == never;
    if (inside && !open) passes.push_back({when});
    if (inside) passes.back().last = when;
    if (!inside && ends && open) passes.back().next = when;
  };
  for (const block_life& each : past.blocks) {
    if (each.born == 0) continue;
    const work doing = stacks[each.stack].doing;
    // Hooks run inside a backward pass, with stacks that do not show it.
    note(found.backward, each.born, stacks[each.stack].in_backward, doing != work::unknown);
    note(found.optimizer, each.born, is_optimizers(doing), true);
  }
  return found;
}

std::vector<category> categorise(const history& past, const training_passes& passes) {
  const categoriser sorter(past, passes);
  std::vector<category> all;
  all.reserve(past.blocks.size());
  for (const block_life& each : past.blocks) all.push_back(sorter.of(each));
  return all;
}

}  // namespace weir::detail
