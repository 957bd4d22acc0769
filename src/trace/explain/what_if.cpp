// What other settings of PyTorch's allocator, and weir's pool, would have made of a trace.

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include <fmt/format.h>

#include "core/sizes.hpp"
#include "trace/explain/explain.hpp"

namespace weir::detail {
namespace {

/// In the order in which they are advised. PyTorch collects garbage only under a fraction.
constexpr std::array settings_to_try{
    "",
    "expandable_segments:True",
    "max_split_size_mb:512",
    "max_split_size_mb:128",
    "roundup_power2_divisions:4",
    "garbage_collection_threshold:0.8,per_process_memory_fraction:0.99"};
/// Failures on so many different cards are tried, from the last backwards.
constexpr std::size_t most_cards = 8;

std::vector<what_if_row> rows_for(const history& past) {
  std::vector<what_if_row> rows;
  if (past.settings) {
    rows.push_back({past.settings, true});
    for (const char* text : settings_to_try) {
      if (const auto each = torch_settings::parse(text); each != past.settings)
        rows.push_back({each});
    }
  }
  rows.emplace_back();
  return rows;
}

void run_all(const std::vector<std::function<void()>>& tasks,
             const std::function<void(double)>& progress) {
  std::atomic<std::size_t> next = 0;
  std::mutex telling;
  double done = 0;
  const auto work_through = [&] {
    for (std::size_t i = next++; i < tasks.size(); i = next++) {
      tasks[i]();
      const std::scoped_lock alone(telling);
      if (progress) progress(++done / static_cast<double>(tasks.size()));
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<std::size_t>(std::thread::hardware_concurrency(), tasks.size()))
    helpers.push_back(std::async(std::launch::async, work_through));
  work_through();
  for (auto& each : helpers) each.get();
}

std::string advice_for(const history& past, const explanation& found,
                       const explained_failure& failure, const std::vector<std::size_t>& fixes) {
  const std::string ways = ways_to(past, found, fixes);
  const bool own_advice =
      failure.cause == oom_cause::private_pool || failure.cause == oom_cause::unknown;
  const std::string first = own_advice ? failure.advice + "; " : "";
  if (!ways.empty()) return fmt::format("{}{}{}", first, own_advice ? "or " : "", ways);
  if (failure.cause == oom_cause::unknown) return failure.advice;
  return fmt::format(
      "{}no setting serves it{}: hold {} at once, or use a larger card", first,
      fixes.empty()                     ? ""
      : past.stacks.has_windows_paths() ? " on Windows"
                                        : " on this GPU",
      failure.short_bytes > 0U ? format_bytes(failure.short_bytes.value_or(0)) + " less" : "less");
}

class what_if {
 public:
  what_if(const history& past, const block_order& order, explanation& found)
      : past_(past),
        found_(found),
        rows_(found.what_if = rows_for(past)),
        run_(whole_run_of(past, order)) {
    found.ends_in_failure = run_.fatal_operation.has_value();
    for (auto each = found.failures.rbegin(); past.settings && each != found.failures.rend();
         ++each) {
      const std::uint64_t card = card_at(*each, found);
      if (card != 0 && served_.size() < most_cards) served_[card].resize(rows_.size());
    }
  }

  void replay(placed_blocks* places, const std::function<void(double)>& progress) {
    std::vector<std::function<void()>> tasks{
        [&] { rows_.back().need = need_of_the_pool(run_, past_, places); }};
    const std::uint64_t fatal_card =
        found_.ends_in_failure ? card_at(found_.failures.back(), found_) : 0;
    for (what_if_row& row : std::span(rows_).first(rows_.size() - 1)) {
      tasks.emplace_back([&] {
        row.need = need_of_pytorch(run_, model_, row.settings.value_or(torch_settings{}),
                                   row.as_recorded ? fatal_card : 0);
      });
    }
    for (auto& on_card : served_) {
      for (std::size_t i = 1; i < rows_.size(); ++i)
        tasks.emplace_back([&, i] { on_card.second[i] = served_by(rows_[i], on_card.first); });
    }
    run_all(tasks, progress);
  }

  void conclude() {
    for (std::size_t i = 0; i < found_.failures.size(); ++i) judge(i);
    const auto& played = model_.as_recorded();
    if (!played) return;
    found_.model = {
        past_.knows_holdings ? std::optional(played->addresses_reproduced) : std::nullopt,
        static_cast<std::size_t>(std::ranges::count(played->served, false)),
        played->peak_held_bytes};
  }

 private:
  [[nodiscard]] std::vector<bool> served_by(const what_if_row& row, std::uint64_t card) const {
    return row.settings ? model_.play({*row.settings, card, caught_failures::tried}).served
                        : play_on_the_pool(run_, past_, card, caught_failures::tried).served;
  }

  /// A snapshot does not show whether a `MemPool` has its own allocator. weir could then stitch
  /// nothing there, but only make room for a new segment.
  [[nodiscard]] bool guest_would_do(const explained_failure& failure) const {
    const failed_request& request = failure.request;
    if (std::ranges::count(past_.users_pools, request.pool) == 0 || !failure.state.unused)
      return true;
    const unused_memory& unused = *failure.state.unused;
    return request.bytes <= request.available_bytes.value_or(0) + unused.cached_bytes +
                                unused.other_stream_bytes - unused.private_pool_bytes;
  }

  void judge(std::size_t index) {
    explained_failure& failure = found_.failures[index];
    const std::uint64_t card = card_at(failure, found_);
    const auto tried = served_.find(card);
    if (tried == served_.end()) return;
    std::vector<std::size_t> fixes;
    std::uint64_t least_card = UINT64_MAX;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      if (row != 0 && tried->second[row][index] && (rows_[row].settings || guest_would_do(failure)))
        fixes.push_back(row);
      if (const auto& need = rows_[row].need) least_card = std::min(least_card, need->card_bytes);
    }
    if (!found_.ends_in_failure || index + 1 != found_.failures.size() || least_card == UINT64_MAX)
      least_card = failure.state.live_bytes() + failure.request.bytes;
    if (fixes.empty()) failure.short_bytes = excess(least_card, card);
    failure.advice = advice_for(past_, found_, failure, fixes);
    failure.fixed_by = std::move(fixes);
  }

  const history& past_;
  explanation& found_;
  std::vector<what_if_row>& rows_;
  const whole_run run_;
  const torch_replay model_{run_, past_};
  std::map<std::uint64_t, std::vector<std::vector<bool>>> served_;  // by card, row and failure
};

}  // namespace

// Where the driver had enough, or a profile does not say, it could have at least the most that it
// held.
std::uint64_t card_at(const explained_failure& failure, const explanation& found) {
  const auto& held = failure.state.held_bytes;
  const auto& available = failure.request.available_bytes;
  if (!held) return 0;
  if (available && failure.cause != oom_cause::unknown)
    return round_down(*held + *available, 2 * mib);
  return found.peak_held_bytes.value_or(0);
}

std::string ways_to(const history& past, const explanation& found,
                    const std::vector<std::size_t>& rows) {
  std::vector<std::string> ways;
  for (const std::size_t row : rows) {
    const auto& settings = found.what_if[row].settings;
    // Expandable segments do not work on Windows.
    if (settings ? settings->expandable_segments && past.stacks.has_windows_paths()
                 : !past.stacks.weir_could_serve())
      continue;
    if (!settings) {
      ways.emplace_back("run it with `python -m weir`");
    } else if (ways.empty()) {
      ways.push_back(settings->text().empty() ? "unset PYTORCH_CUDA_ALLOC_CONF"
                                              : "set PYTORCH_CUDA_ALLOC_CONF=" + settings->text());
    }
  }
  return fmt::format("{}", fmt::join(ways, ", or "));
}

void try_other_allocators(const history& past, const block_order& order, explanation& found,
                          placed_blocks* places, const std::function<void(double)>& progress) {
  what_if all(past, order, found);
  all.replay(places, progress);
  all.conclude();
}

}  // namespace weir::detail
