#include "trace/replay/whole_run.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "core/sizes.hpp"
#include "trace/read/limits.hpp"

namespace weir::detail {
namespace {

class run_builder {
 public:
  run_builder(const history& past, const block_order& order)
      : past_(past), order_(order), slots_(past.blocks.size()) {}

  whole_run build() {
    survey_holdings();
    made_.calls.operations.reserve(2 * past_.blocks.size());
    add_older();
    std::vector<std::pair<moment, std::uint32_t>> waiting;
    moment last_allocation = 0;
    for (std::uint32_t i = 0; i < past_.blocks.size(); ++i) {
      const block_life& each = past_.blocks[i];
      last_allocation = std::max(last_allocation, each.born);
      if (each.given_back < each.died - 1) waiting.emplace_back(each.given_back, i);
    }
    std::ranges::sort(waiting);
    auto next_waiting = waiting.begin();
    for (moment when = 1; when <= past_.events; ++when) {
      for (; next_waiting != waiting.end() && next_waiting->first < when; ++next_waiting)
        mark(run_mark::kind::give_back, {.slot = slots_[next_waiting->second]});
      follow_holdings(when);
      order_.visit(
          when, [&](std::uint32_t i) { add_birth(i); }, [&](std::uint32_t i) { add_death(i); });
      if (fails_at(when)) add_failure(when > last_allocation);
    }
    made_.calls.queues = made_.streams.size();
    return std::move(made_);
  }

 private:
  void survey_holdings() {
    std::uint64_t held = 0;
    std::int64_t rises = 0;
    const holding_change* last = nullptr;
    for (const holding_change& each : past_.holdings) {
      held = each.taken ? held + each.bytes : excess(held, each.bytes);
      made_.recorded_peak = std::max(made_.recorded_peak, held);
      if (!each.taken || each.from == 0 || each.in_pages) continue;
      if (last != nullptr) rises += each.address > last->address ? 1 : -1;
      last = &each;
    }
    for (const auto& total : past_.held_totals)
      made_.recorded_peak = std::max(made_.recorded_peak, total.second);
    made_.addresses_fall = rises <= 0;
  }

  /// In the order of their addresses, which is near the order in which they came.
  void add_older() {
    std::vector<std::uint32_t> older;
    order_.visit(
        0, [&](std::uint32_t i) { older.push_back(i); }, [](std::uint32_t) {});
    std::ranges::stable_sort(older, {}, [&](std::uint32_t i) { return past_.blocks[i].address; });
    for (const std::uint32_t index : older) {
      const block_life& each = past_.blocks[index];
      made_.older_bytes += each.bytes;
      if (each.address != 0 || each.died != never) {
        add_birth(index);
        continue;
      }
      // A profile tells only their sum, which may be more than a device allows in one block.
      const std::uint64_t part = std::max(256 * mib, round_up(each.bytes / 1024, 2 * mib));
      for (std::uint64_t left = each.bytes; left != 0; left = excess(left, part))
        allocate(std::min(left, part), queue_for(each.stream, 0), whole_run::no_block);
    }
    made_.older_operations = made_.calls.operations.size();
    for (; change_ != past_.holdings.end() && change_->from == 0; ++change_) {
      held_ += change_->bytes;
      if (past_.settings) queue_for(change_->stream, change_->pool);
    }
  }

  /// A release is the program's `empty_cache`, unless the allocator made it for this very request.
  void follow_holdings(moment when) {
    stack_id asking = fails_at(when) ? past_.failures[failure_].stack : 0;
    order_.visit(
        when, [&](std::uint32_t i) { asking = past_.blocks[i].stack; }, [](std::uint32_t) {});
    const std::uint64_t before = held_;
    std::uint64_t taken = 0;
    bool released = false;
    bool same_stack = true;
    for (; change_ != past_.holdings.end() && change_->from == when; ++change_) {
      held_ = change_->taken ? held_ + change_->bytes : excess(held_, change_->bytes);
      if (change_->taken) {
        taken += change_->bytes;
        continue;
      }
      released = true;
      same_stack &= change_->stack == asking;
      if (change_->pool != 0)
        mark(run_mark::kind::release_pool, {.stream = queue_for(change_->stream, change_->pool)});
    }
    if (!released || !past_.settings) return;
    const bool collects = past_.settings->collection_threshold > 0;
    const bool pressed =
        fails_at(when) || (taken != 0 && (collects || before + taken > made_.recorded_peak));
    if (!pressed || !same_stack) mark(run_mark::kind::empty_cache, {});
  }

  [[nodiscard]] bool fails_at(moment when) const {
    return failure_ < past_.failures.size() && past_.failures[failure_].when == when;
  }

  void add_failure(bool nothing_follows) {
    const failed_request& request = past_.failures[failure_];
    const std::uint16_t queue = queue_for(request.stream, request.pool);
    const std::uint64_t bytes = std::min<std::uint64_t>(request.bytes, max_bytes);
    if (request.available_bytes && past_.knows_holdings)
      made_.recorded_card = held_ + *request.available_bytes;
    if (++failure_ == past_.failures.size() && nothing_follows) {
      made_.fatal_operation = made_.calls.operations.size();
      return free({bytes, allocate(bytes, queue, whole_run::no_block), queue, true},
                  whole_run::no_block);
    }
    spare_.push_back(take_slot());
    mark(run_mark::kind::request, {bytes, spare_.back(), queue, false});
    made_.marks.back().failure = failure_ - 1;
  }

  void add_birth(std::uint32_t index) {
    const block_life& block = past_.blocks[index];
    slots_[index] = allocate(block.bytes, queue_for(block.stream, block.pool), index);
  }

  void add_death(std::uint32_t index) {
    const block_life& block = past_.blocks[index];
    free({block.bytes, slots_[index], queue_for(block.freed_on, block.pool), true}, index);
  }

  std::uint32_t take_slot() {
    if (spare_.empty()) return static_cast<std::uint32_t>(made_.calls.slots++);
    const std::uint32_t slot = spare_.back();
    spare_.pop_back();
    return slot;
  }

  std::uint32_t allocate(std::uint64_t bytes, std::uint16_t queue, std::uint32_t block) {
    trace& calls = made_.calls;
    calls.operations.push_back({bytes, take_slot(), queue, false});
    made_.blocks.push_back(block);
    calls.peak_live_bytes = std::max(calls.peak_live_bytes, live_ += bytes);
    calls.largest_block_bytes = std::max<std::size_t>(calls.largest_block_bytes, bytes);
    return calls.operations.back().slot;
  }

  void free(operation step, std::uint32_t block) {
    made_.calls.operations.push_back(step);
    made_.blocks.push_back(block);
    spare_.push_back(step.slot);
    live_ -= step.bytes;
  }

  void mark(run_mark::kind is, operation about) {
    made_.marks.push_back({made_.calls.operations.size(), is, about});
  }

  std::uint16_t queue_for(std::uint16_t stream, private_pool_id pool) {
    const auto [known, is_new] = queues_.try_emplace({stream, pool}, queues_.size());
    if (queues_.size() > 4 * trace_limits::streams)
      throw bad_trace("more pairs of a stream and a private pool than the limit of 16,384");
    if (is_new) {
      made_.streams.push_back(stream);
      made_.calls.private_pools.push_back(pool);
    }
    return known->second;
  }

  const history& past_;
  const block_order& order_;
  whole_run made_;
  std::vector<std::uint32_t> slots_;  // of each block
  std::vector<std::uint32_t> spare_;
  std::map<std::pair<std::uint16_t, private_pool_id>, std::uint16_t> queues_;
  std::vector<holding_change>::const_iterator change_ = past_.holdings.begin();
  std::size_t failure_ = 0;
  std::size_t live_ = 0;
  std::uint64_t held_ = 0;
};

}  // namespace

whole_run whole_run_of(const history& past, const block_order& order) {
  return run_builder(past, order).build();
}

run_outcome play_whole(const whole_run& run, const history& past, replay_target& target,
                       caught_failures caught) {
  run_outcome outcome{.served = std::vector<bool>(past.failures.size())};
  const std::span steps(run.calls.operations);
  const auto reaches = [&](std::size_t end) {
    outcome.operations += target.play(steps.first(end).subspan(outcome.operations));
    return outcome.operations == end;
  };
  const auto passes = [&](const run_mark& each) {
    if (!reaches(each.before)) return false;
    if (each.is != run_mark::kind::request) {
      target.follow(each);
    } else if (caught == caught_failures::tried) {
      std::array attempt{each.about, each.about};
      attempt[1].frees = true;
      outcome.served[each.failure] = target.play(attempt) == attempt.size();
    }
    return true;
  };
  outcome.finished = std::ranges::all_of(run.marks, passes) && reaches(steps.size());
  if (run.fatal_operation) outcome.served.back() = outcome.operations > *run.fatal_operation;
  outcome.peak_held_bytes = target.peak_held_bytes();
  return outcome;
}

}  // namespace weir::detail
