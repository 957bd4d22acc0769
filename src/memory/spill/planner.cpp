#include "memory/spill/planner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace weir::detail {
namespace {

/// Written, read and read again: for a block whose uses nobody has seen.
constexpr double usual_heat = 3;
constexpr std::size_t least_lasting_run = 6;
constexpr std::size_t sure_moments = 8;
constexpr std::size_t least_blocks_between_plans = 8;

double real(std::size_t count) {
  return static_cast<double>(count);
}

}  // namespace

std::shared_ptr<spill_planner::life> spill_planner::begin(std::size_t bytes, card now) {
  const auto made = std::make_shared<life>(life{.bytes = bytes, .born = now_ + 1});
  recent_.push_back(made);
  ++now_;
  if (recent_.size() > twin_finder::reach) recent_.pop_front();
  twins_.add(std::exchange(token_, 0));
  const std::size_t distance = twins_.distance();
  if (distance != 0)
    made->expected_end = std::min(never, now_ + lifetime_of(born_at(now_ - distance)));
  if (bytes < least_bytes) return made;

  if (sizes_.size() > twin_finder::reach) sizes_.clear();
  sizes_.try_emplace(bytes, size_record{now_});
  if (distance != 0) {
    made->twins_bytes = born_at(now_ - distance).bytes;
    size_record& twins = sizes_.try_emplace(made->twins_bytes, size_record{now_}).first->second;
    twins.became = bytes;
    twins.at_distance = distance;
    twins.changed_at = now_;
  }
  lasting_run_ = is_working_ ? 0 : lasting_run_ + 1;
  made->is_set_up = is_part_of_the_set_up(*made);
  made->is_on_host = advises_the_host(*made, now);
  live_.emplace(now_, made);
  return made;
}

bool spill_planner::advises_the_host(const life& block, card now) {
  // One of most of the card is no weight, but a warm-up or a program's own arena.
  if (block.is_set_up)
    return real(now.used_bytes + block.bytes) > real(now.bytes) * (1 - reserve_) &&
           block.bytes <= now.bytes / 4 * 3;
  if (twins_.distance() == 0) return false;
  const bool is_huge = block.bytes > now.bytes / 32;
  is_short_ = is_short_ || (is_huge && surely_overflows(now));
  if (!is_short_) return false;
  if (!is_expected(block, now, is_huge)) plan(now);
  return std::ranges::binary_search(chosen_, now_ - planned_at_);
}

void spill_planner::note_refusal(const life& block, card then) {
  if (block.bytes < least_bytes) return;
  const std::size_t seemed_left = excess(then.bytes, then.used_bytes + block.bytes);
  stranded_bytes_ =
      std::min(std::max(stranded_bytes_, seemed_left + then.bytes / 512), then.bytes / 32);
  was_surprised_ = true;
}

void spill_planner::settle(life& block, bool is_on_host) {
  block.is_on_host = is_on_host;
  is_short_ |= is_on_host;
  advisor_.note_birth(block.bytes, block.is_set_up, is_on_host);
}

void spill_planner::end(life& block) {
  block.died = now_ + 1;
  const bool is_large = live_.erase(block.born) != 0;
  if (is_large) lasting_run_ = 0;
  advisor_.note_death(block.bytes, block.is_set_up);
  if (hears_of_work_) return;
  token_ += mixed(std::min<moment>(block.died - block.born, 32), 7);
  if (is_large) first_work_ = std::min(first_work_, now_ + 1);
}

void spill_planner::begin_work(std::uint64_t name, bool rereads) {
  if (!std::exchange(hears_of_work_, true)) first_work_ = never;
  token_ = mixed(token_, name);
  is_working_ = true;
  if (!rereads) return;
  first_work_ = std::min(first_work_, now_ + 1);
  lasting_run_ = 0;
}

void spill_planner::note_use(life& block, std::size_t bytes, bool is_reread) {
  block.traffic += real(bytes);
  advisor_.note_use(bytes, block.is_set_up, block.is_on_host, is_reread);
  if (!is_reread || block.bytes < least_bytes) return;
  std::vector<moment>& others = recent_.back()->rereads;
  if (others.size() > 16 || std::ranges::count(others, block.born) != 0) return;
  others.push_back(block.born);
  if (block.reread_at.size() < 256) block.reread_at.push_back(now_);
}

spill_planner::moment spill_planner::lifetime_of(const life& twin) const {
  if (twin.died != never) return twin.died - twin.born;
  if (twin.expected_end <= now_ || twin.expected_end == never) return never;
  // The guess is handed down from twin to twin, and holds while the last one that is due has died.
  const moment guess = twin.expected_end - twin.born;
  const std::size_t back = parts_of(guess, twins_.distance()) * twins_.distance();
  const bool has_failed = back < recent_.size() && born_at(now_ - back).died == never &&
                          born_at(now_ - back).expected_end <= now_;
  return has_failed ? never : guess;
}

/// Its size was there before the work began, or a whole stretch before it.
bool spill_planner::never_changes(const life& block) const {
  const auto known = sizes_.find(block.bytes);
  return known != sizes_.end() && (known->second.first_seen < first_work_ ||
                                   known->second.first_seen + twins_.distance() <= block.born);
}

/// Weights come before any work. An optimizer's state is a run of blocks that no work has made, and
/// during which none dies.
bool spill_planner::is_part_of_the_set_up(const life& block) const {
  return block.expected_end == never && (now_ < first_work_ || lasting_run_ > least_lasting_run);
}

bool spill_planner::is_expected(const life& block, card now, bool is_huge) {
  const std::size_t since = now_ - planned_at_;
  if (twins_.distance() != planned_distance_ || since > planned_distance_ / 2) return false;
  was_surprised_ |=
      std::abs(planned_bytes_[since] - real(block.bytes)) > 0.03 * real(block.bytes) ||
      (now.used_bytes + block.bytes > now.bytes && !std::ranges::binary_search(chosen_, since));
  // A plan takes time in proportion to its stretch, so long ones are made less often.
  const std::size_t between_plans = std::max(least_blocks_between_plans, planned_distance_ / 32);
  return !was_surprised_ || (++blocks_since_the_plan_ < between_plans && !is_huge);
}

/// How the live blocks whose sizes change compare with their twins.
double spill_planner::growth_of_sizes() const {
  double fresh = real(recent_.back()->bytes);
  double old = real(recent_.back()->twins_bytes);
  for (const auto& [born, each] : live_) {
    if (born + std::min(twins_.distance(), twins_.matched()) <= now_ || each->twins_bytes == 0 ||
        never_changes(*each))
      continue;
    fresh += real(each->bytes);
    old += real(each->twins_bytes);
  }
  return fresh / old;
}

/// A size that has been seen to change says the same of its double and its half: the same items in
/// another type.
std::optional<double> spill_planner::known_size_after(const life& twin) const {
  if (never_changes(twin)) return real(twin.bytes);
  for (const std::size_t kin : {twin.bytes, twin.bytes / 2, twin.bytes * 2}) {
    const auto known = sizes_.find(kin);
    if (known != sizes_.end() && known->second.at_distance == twins_.distance() &&
        known->second.changed_at + twins_.distance() > now_)
      return real(known->second.became) * real(twin.bytes) / real(kin);
  }
  return std::nullopt;
}

template <class SizeAfter>
spill_planner::forecast spill_planner::foresee(card now, std::size_t moments,
                                               SizeAfter size_after) const {
  forecast ahead{.excess = std::vector<double>(moments + 1), .bytes = std::vector<double>(moments)};
  const auto occupy = [&](std::size_t from, std::size_t until, double bytes) {
    ahead.excess[std::min(from, moments)] += bytes;
    ahead.excess[std::min(until, moments)] -= bytes;
  };
  occupy(0, moments, real(now.used_bytes) - real(now.bytes));
  for (const auto& [born, each] : live_) {
    if (!each->is_on_host && each->expected_end > now_)
      occupy(each->expected_end - now_, moments, -real(each->bytes));
  }
  for (std::size_t at = 0; at < moments; ++at) {
    const life& twin = born_at(now_ - twins_.distance() + at % twins_.distance());
    for (const moment born : twin.rereads) {
      const auto copied = live_.find(born);
      if (copied != live_.end() && copied->second->is_on_host)
        occupy(at, at + 1, real(copied->second->bytes));
    }
    ahead.bytes[at] = at == 0 ? real(recent_.back()->bytes) : size_after(twin);
    if (ahead.bytes[at] < real(least_bytes)) continue;
    const bool was_seen = twin.died != never && twin.traffic != 0;
    expected_block& next = ahead.blocks.emplace_back(
        expected_block{at, std::min(at + lifetime_of(twin), moments), ahead.bytes[at],
                       was_seen ? twin.traffic / real(twin.bytes) : usual_heat});
    for (const moment when : twin.reread_at) next.copied_at.push_back(when - twin.born + at);
    occupy(at, next.died, next.bytes);
  }
  ahead.excess.pop_back();
  std::partial_sum(ahead.excess.begin(), ahead.excess.end(), ahead.excess.begin());
  return ahead;
}

/// A job that fits must not spill for a wrong guess. So this looks only a few blocks ahead, and
/// counts only those that come and go, and whose sizes are known.
bool spill_planner::surely_overflows(card now) const {
  if (twins_.matched() < sure_moments || twins_.distance() < sure_moments) return false;
  for (const auto& [born, each] : live_) {
    // It had another twin than it would have now, so it may be about to die.
    if (!each->is_on_host && born + twins_.matched() <= now_ && born + twins_.distance() > now_)
      now.used_bytes -= std::min(now.used_bytes, each->bytes);
  }
  const forecast ahead = foresee(now, sure_moments, [&](const life& twin) {
    return twin.died != never ? known_size_after(twin).value_or(0) : 0;
  });
  return std::ranges::max(ahead.excess) > 0;
}

/// Expects the stretch since the twin once more.
void spill_planner::plan(card now) {
  now.used_bytes += std::max(stranded_bytes_, now.bytes / 200);
  const double growth = growth_of_sizes();
  forecast ahead = foresee(now, twins_.distance() + 1, [&](const life& twin) {
    return known_size_after(twin).value_or(real(twin.bytes) * growth);
  });
  chosen_ = cover(std::move(ahead.excess), ahead.blocks);
  planned_bytes_ = std::move(ahead.bytes);
  planned_at_ = now_;
  planned_distance_ = twins_.distance();
  blocks_since_the_plan_ = 0;
  was_surprised_ = false;
}

}  // namespace weir::detail
