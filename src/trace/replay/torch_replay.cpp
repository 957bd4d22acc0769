#include "trace/replay/torch_replay.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "trace/replay/torch_allocator.hpp"

namespace weir::detail {
namespace {

/// The addresses of an expandable segment. With no card: more than any has, and few enough for
/// thousands of ranges.
std::uint64_t range_on(std::optional<std::uint64_t> card) {
  const std::uint64_t bytes = std::min(card.value_or(UINT64_MAX), std::uint64_t{1} << 46);
  return bytes + bytes / 8;
}

class torch_target final : public replay_target {
 public:
  torch_target(const whole_run& run, const history& past, const torch_trial& trial, torch_kind kind,
               std::uint64_t range_bytes)
      : run_(run),
        past_(past),
        trial_(trial),
        model_(trial.settings,
               {trial.card_bytes.value_or(torch_settings::no_limit), range_bytes, kind,
                [this](std::uint64_t bytes) { return place(bytes); }},
               run.calls.queues),
        blocks_(run.calls.slots) {
    std::uint64_t at_start = 0;
    for (; change_ != past.holdings.end() && change_->from == 0; ++change_)
      at_start += change_->bytes;
    follows_trace_ =
        past.knows_holdings && past.settings == trial.settings && at_start <= model_.card_bytes();
    if (follows_trace_) restore_start();
  }

  std::size_t play(std::span<const operation> steps) override {
    const std::span all(run_.calls.operations);
    const bool of_the_run = steps.data() == all.data() + next_;
    for (const operation& step : steps) {
      const std::uint32_t index = of_the_run ? run_.blocks[next_] : whole_run::no_block;
      asking_ = index == whole_run::no_block ? nullptr : &past_.blocks[index];
      if (step.frees) {
        end(step.slot);
      } else if (step.bytes != 0 && blocks_[step.slot] == 0 && !allocate(step)) {
        return static_cast<std::size_t>(&step - steps.data());
      }
      if (of_the_run) ++next_;
    }
    return steps.size();
  }

  void follow(const run_mark& mark) override {
    if (mark.is == run_mark::kind::give_back) waiting_.insert(mark.about.slot);
    if (mark.is == run_mark::kind::release_pool) model_.release_pool(mark.about.stream);
    // The frees that it waited for are in the trace.
    if (mark.is == run_mark::kind::empty_cache) model_.empty_cache();
  }

  [[nodiscard]] std::uint64_t peak_held_bytes() const override { return model_.peak_held_bytes(); }
  [[nodiscard]] std::uint64_t card_bytes() const { return model_.card_bytes(); }
  [[nodiscard]] std::size_t addresses_reproduced() const { return reproduced_; }

 private:
  [[nodiscard]] torch_allocator::queue queue_of(std::uint16_t number) const {
    return {number, run_.calls.private_pools[number] != 0};
  }

  bool allocate(const operation& step) {
    step_ = step;
    torch_allocator::piece_id& block = blocks_[step.slot];
    while ((block = model_.allocate(step.bytes, queue_of(step.stream), finish_frees_)) == 0) {
      if (!trial_.enlarges_card || model_.card_bytes() >= max_bytes) return false;
      model_.enlarge_card();
    }
    if (asking_ != nullptr && asking_->born != 0 && asking_->address == model_.address_of(block))
      ++reproduced_;
    return true;
  }

  void end(std::uint32_t slot) {
    if (!waiting_.empty()) waiting_.erase(slot);
    if (blocks_[slot] != 0) model_.free(std::exchange(blocks_[slot], 0));
  }

  /// Ties between free blocks go by address, so new segments must lie as the driver lays them.
  std::uint64_t place(std::uint64_t bytes) {
    const moment now = follows_trace_ && asking_ != nullptr ? asking_->born : 0;
    for (; change_ != past_.holdings.end() && change_->from <= now; ++change_) {
      if (change_->from == now && change_->taken && (change_->in_pages || change_->bytes == bytes))
        return change_++->address;
    }
    // A range that a failed request reserves shows only when pages are first mapped in it.
    const auto first_pages =
        std::find_if(change_, past_.holdings.end(), [&](const holding_change& each) {
          return !follows_trace_ || !each.in_pages ||
                 (each.taken && each.stream == run_.streams[step_.stream] &&
                  each.pool == run_.calls.private_pools[step_.stream] &&
                  is_small(each) == (step_.bytes <= mib));
        });
    if (follows_trace_ && asking_ == nullptr && first_pages != past_.holdings.end() &&
        first_pages->in_pages)
      return first_pages->address;
    invented_ += round_up(bytes, 2 * mib);
    return run_.addresses_fall ? (std::uint64_t{1} << 63) - invented_
                               : (std::uint64_t{1} << 63) + invented_ - round_up(bytes, 2 * mib);
  }

  [[nodiscard]] bool is_small(const holding_change& each) const {
    const bool by_size = each.in_pages ? each.bytes % trial_.settings.large_segment_bytes != 0
                                       : each.bytes == 2 * mib;
    return each.for_small_blocks.value_or(by_size);
  }

  /// Pages below the first that is mapped at the start show that its range begins lower.
  [[nodiscard]] std::uint64_t base_of(const holding_change& first) const {
    std::uint64_t base = first.address;
    for (const holding_change& each : past_.holdings) {
      if (each.stream == first.stream && each.pool == first.pool &&
          is_small(each) == is_small(first) && first.address - each.address < run_.recorded_peak) {
        base = std::min(base, each.address);
      }
    }
    return base;
  }

  /// The older operations are in the order of their addresses, as the holdings at the start are.
  void restore_start() {
    std::map<std::pair<std::uint16_t, private_pool_id>, std::uint16_t> queues;
    for (std::size_t i = 0; i < run_.calls.queues; ++i)
      queues[{run_.streams[i], run_.calls.private_pools[i]}] = static_cast<std::uint16_t>(i);
    std::map<std::pair<std::uint16_t, bool>, std::uint64_t> bases;
    const auto address_at = [&](std::size_t i) {
      return i < run_.older_operations && run_.blocks[i] != whole_run::no_block
                 ? past_.blocks[run_.blocks[i]].address
                 : UINT64_MAX;
    };
    std::size_t next = 0;
    for (auto each = past_.holdings.begin(); each != change_; ++each) {
      const holding_change& first = *each;
      const bool small = is_small(first);
      std::uint64_t end = first.address + first.bytes;
      while (first.in_pages && each + 1 != change_ && each[1].address == end)
        end += (++each)->bytes;
      const std::uint16_t number = queues.at({first.stream, first.pool});
      const auto [base, is_new] = bases.try_emplace({number, small}, first.address);
      if (is_new && first.in_pages) base->second = base_of(first);
      auto rest = model_.restore_segment({first.address, end}, queue_of(number), small,
                                         is_new ? base->second : first.address);
      for (; address_at(next) < end; ++next) {
        const operation& step = run_.calls.operations[next];
        const block_life& block = past_.blocks[run_.blocks[next]];
        const std::uint64_t room = std::min(address_at(next + 1), end) - block.address;
        const std::uint64_t bytes = extent_of(block, room, small);
        if (bytes != 0)
          blocks_[step.slot] = model_.restore_block(rest, {block.address, block.address + bytes});
      }
    }
  }

  [[nodiscard]] std::uint64_t extent_of(const block_life& block, std::uint64_t room,
                                        bool small) const {
    const auto known = past_.last_extents.find(block.address);
    if (block.died == never && known != past_.last_extents.end())
      return std::min(known->second, room);
    const std::uint64_t bytes = std::min(model_.rounded(block.bytes), room);
    const bool keeps_the_rest = !small && !trial_.settings.expandable_segments &&
                                (room - bytes <= mib || bytes >= trial_.settings.max_split_bytes);
    return keeps_the_rest ? room : bytes;
  }

  const whole_run& run_;
  const history& past_;
  const torch_trial& trial_;
  torch_allocator model_;
  std::vector<torch_allocator::piece_id> blocks_;  // by slot
  std::unordered_set<std::uint32_t> waiting_;
  const std::function<void()> finish_frees_ = [this] {
    for (const std::uint32_t slot : std::exchange(waiting_, {})) end(slot);
  };
  std::vector<holding_change>::const_iterator change_ = past_.holdings.begin();
  operation step_;
  const block_life* asking_ = nullptr;  // null for a request that failed
  std::size_t next_ = 0;
  std::size_t reproduced_ = 0;
  std::uint64_t invented_ = 0;
  bool follows_trace_ = false;
};

torch_outcome play_on(const whole_run& run, const history& past, const torch_trial& trial,
                      torch_kind kind, std::uint64_t range_bytes) {
  torch_target target(run, past, trial, kind, range_bytes);
  run_outcome outcome = play_whole(run, past, target, trial.caught);
  return {std::move(outcome), target.card_bytes(), target.addresses_reproduced()};
}

}  // namespace

torch_replay::torch_replay(const whole_run& run, const history& past) : run_(run), past_(past) {
  if (!past.settings || run.recorded_peak == 0) return;
  torch_trial trial{*past.settings, run.recorded_peak, caught_failures::tried};
  if (past.settings->memory_fraction < 1) trial.card_bytes = run.recorded_card;
  if (!past.knows_holdings) trial.card_bytes = std::nullopt;
  const std::uint64_t range = range_on(run.recorded_card);
  const auto allocations = static_cast<std::size_t>(
      std::ranges::count_if(past.blocks, [](const block_life& each) { return each.born != 0; }));
  as_recorded_ = play_on(run, past, trial, kind_, range);
  for (const torch_kind other : {torch_kind::from_2_13, torch_kind::in_2_12, torch_kind::ascend}) {
    const std::size_t missed = allocations - as_recorded_->addresses_reproduced;
    if (!past.knows_holdings || missed == 0) return;
    torch_outcome played = play_on(run, past, trial, other, range);
    // A few more may be chance.
    if (2 * (allocations - played.addresses_reproduced) >= missed) continue;
    kind_ = other;
    as_recorded_ = std::move(played);
  }
}

torch_outcome torch_replay::play(const torch_trial& trial) const {
  return play_on(run_, past_, trial, kind_, range_on(trial.card_bytes));
}

}  // namespace weir::detail
