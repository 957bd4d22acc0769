// One pass through a history, with a closer look at its peak, its failures and its end.

#include <algorithm>

#include "core/sizes.hpp"
#include "trace/explain/gaps.hpp"

namespace weir::detail {
namespace {

class follower {
 public:
  follower(const history& past, explanation& found)
      : past_(past), found_(found), place_(past.blocks.size()) {}

  void follow(const block_order& order, moment peak, bool infers_holdings) {
    infers_holdings_ = infers_holdings;
    auto failure = past_.failures.begin();
    for (now_.when = 0; now_.when <= past_.events; ++now_.when) {
      update_holdings(now_.when);
      order.visit(
          now_.when, [&](std::uint32_t i) { enter(i); }, [&](std::uint32_t i) { leave(i); });
      if (now_.held_bytes) found_.held.push_back(*now_.held_bytes);
      if (now_.when == peak) found_.peak = surveyed();
      if (failure != past_.failures.end() && failure->when == now_.when) explain(*failure++);
    }
    now_.when = past_.events;
    update_holdings(never);
    found_.end = surveyed();
  }

 private:
  void update_holdings(moment through) {
    for (; holding_ < past_.holdings.size() && past_.holdings[holding_].from <= through;
         ++holding_) {
      const holding_change& each = past_.holdings[holding_];
      const std::uint64_t end = each.address + each.bytes;
      each.taken ? held_.add(each.address, end, {each.stream, each.pool}, each.in_pages)
                 : held_.remove(each.address, end);
      if (past_.knows_holdings) note_held(held_.bytes());
    }
    for (; total_ < past_.held_totals.size() && past_.held_totals[total_].first <= through;
         ++total_) {
      note_held(past_.held_totals[total_].second);
    }
    if (past_.knows_holdings) note_held(held_.bytes());
  }

  void note_held(std::uint64_t bytes) {
    now_.held_bytes = bytes;
    found_.peak_held_bytes = std::max(found_.peak_held_bytes.value_or(0), bytes);
  }

  void enter(std::uint32_t index) {
    const block_life& block = past_.blocks[index];
    (block.born == 0 ? now_.older_bytes : now_.traced_bytes) += block.bytes;
    now_.categories.at(static_cast<std::size_t>(found_.categories[index])) += block.bytes;
    place_[index] = static_cast<std::uint32_t>(live_.size());
    live_.push_back(&block);
    if (block.born != 0 || block.pool == 0) asker_ = {block.stream, block.pool};
    if (infers_holdings_ && now_.when <= past_.failures.back().when) {
      // RMM's pools round to this.
      held_.add(block.address, block.address + round_up(block.bytes, 256), {}, true);
    }
  }

  void leave(std::uint32_t index) {
    const block_life& block = past_.blocks[index];
    (block.born == 0 ? now_.older_bytes : now_.traced_bytes) -= block.bytes;
    now_.categories.at(static_cast<std::size_t>(found_.categories[index])) -= block.bytes;
    place_[static_cast<std::size_t>(live_.back() - past_.blocks.data())] = place_[index];
    live_[place_[index]] = live_.back();
    live_.pop_back();
  }

  [[nodiscard]] memory_state surveyed() const {
    memory_state state = now_;
    if (past_.knows_holdings)
      state.unused = survey_gaps(past_, held_, live_, now_.when, asker_).unused;
    return state;
  }

  void explain(const failed_request& request) {
    explained_failure& made =
        found_.failures.emplace_back(explained_failure{request, now_, {}, {}});
    // A program that retries without end must not make this quadratic. The last always counts.
    const std::size_t work = live_.size() + held_.by_start().size();
    const bool affordable = work <= work_left_ || request.when == past_.failures.back().when;
    if (!affordable || (!past_.knows_holdings && !infers_holdings_)) {
      return judge_failure(past_, nullptr, made);
    }
    work_left_ = excess(work_left_, work);
    const gap_survey gaps =
        survey_gaps(past_, held_, live_, now_.when, {request.stream, request.pool});
    if (past_.knows_holdings) made.state.unused = gaps.unused;
    judge_failure(past_, &gaps, made);
  }

  const history& past_;
  explanation& found_;
  memory_state now_;
  std::vector<const block_life*> live_;
  std::vector<std::uint32_t> place_;  // of each block in `live_`
  held_ranges held_;
  std::size_t holding_ = 0;
  std::size_t total_ = 0;
  segment_owner asker_;  // of the last allocation
  bool infers_holdings_ = false;
  std::size_t work_left_ = 2'000'000 + std::size_t{2} * past_.events;
};

}  // namespace

void follow_memory(const trace& recorded, const history& past, const block_order& order,
                   explanation& found) {
  found.live.reserve(past.events + std::size_t{1});
  std::uint64_t live = 0;
  moment peak = 0;
  for (moment when = 0; when <= past.events; ++when) {
    order.visit(
        when, [&](std::uint32_t i) { live += past.blocks[i].bytes; },
        [&](std::uint32_t i) { live -= past.blocks[i].bytes; });
    found.live.push_back(live);
    // A later moment that equals the start has more to tell.
    if (live > found.live[peak] || (peak == 0 && live == found.live[0])) peak = when;
  }
  follower(past, found)
      .follow(order, peak,
              recorded.format == trace_format::rmm_csv && !past.by_weir && !past.failures.empty());
  found.older_bytes_at_start = found.live.front();
}

}  // namespace weir::detail
