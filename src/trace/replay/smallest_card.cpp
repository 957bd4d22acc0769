#include "trace/replay/smallest_card.hpp"

#include <algorithm>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

constexpr std::uint64_t card_unit = 2 * mib;

/// Narrows a card that fails and one that runs. A long run gets fewer replays.
class card_search {
 public:
  card_search(const whole_run& run, std::uint64_t runs, std::size_t least_replays)
      : live_(run.calls.peak_live_bytes),
        runs_(runs),
        replays_left_(std::clamp<std::size_t>(3'000'000 / (run.calls.operations.size() + 1),
                                              least_replays, 60)) {}

  void start(std::uint64_t unit, std::uint64_t known_to_fail = 0) {
    unit_ = unit;
    fails_ = std::max<std::uint64_t>(round_up(live_, unit) - unit, round_down(known_to_fail, unit));
    if (fails_ >= runs_) fails_ = round_up(live_, unit) - unit;
  }

  [[nodiscard]] bool goes_on() const { return runs_ - fails_ > unit_ && replays_left_ != 0; }
  [[nodiscard]] std::uint64_t least_untried() const { return fails_ + unit_; }
  /// The answer is mostly near the low end.
  [[nodiscard]] std::uint64_t next() const {
    return fails_ + std::max<std::uint64_t>(unit_, round_down((runs_ - fails_) / 3, unit_));
  }
  [[nodiscard]] bool is_open(std::uint64_t card) const { return fails_ < card && card < runs_; }

  void note(std::uint64_t card, bool finished) {
    (finished ? runs_ : fails_) = card;
    --replays_left_;
  }

  [[nodiscard]] memory_need found(std::uint64_t peak_held) const {
    return {peak_held, runs_, runs_ - fails_};
  }

 private:
  std::uint64_t live_;
  std::uint64_t runs_;
  std::uint64_t fails_ = 0;
  std::uint64_t unit_ = card_unit;
  std::size_t replays_left_;
};

}  // namespace

std::optional<memory_need> need_of_the_pool(const whole_run& run, const history& past,
                                            placed_blocks* places) {
  if (run.calls.peak_live_bytes == 0) return memory_need{};
  const run_outcome free =
      play_on_the_pool(run, past, std::nullopt, caught_failures::left_out, places);
  if (!free.finished) return std::nullopt;
  card_search search(run, free.peak_held_bytes, 2);
  for (const std::uint64_t unit : {card_unit, std::uint64_t{granule}}) {
    for (search.start(unit); search.goes_on();)
      search.note(search.next(), play_on_the_pool(run, past, search.next()).finished);
    if (search.found(0).card_bytes > card_unit) break;  // only a smaller budget is used to the byte
  }
  return search.found(free.peak_held_bytes);
}

std::optional<memory_need> need_of_pytorch(const whole_run& run, const torch_replay& model,
                                           const torch_settings& settings,
                                           std::uint64_t known_to_fail) {
  if (run.calls.peak_live_bytes == 0) return memory_need{};
  const torch_outcome free = model.play({settings});
  const double enough = static_cast<double>(free.peak_held_bytes) / settings.memory_fraction /
                        (settings.memory_fraction < 1 && settings.collection_threshold > 0
                             ? settings.collection_threshold
                             : 1);
  if (!free.finished || enough >= static_cast<double>(max_bytes)) return std::nullopt;
  card_search search(run, round_up(static_cast<std::uint64_t>(enough), card_unit), 3);
  search.start(card_unit, known_to_fail);
  // A replay that enlarges its card at each failure ends with a good guess.
  for (std::uint64_t card = search.least_untried(); search.goes_on();) {
    const torch_outcome tried =
        model.play({.settings = settings, .card_bytes = card, .enlarges_card = true});
    search.note(card, tried.card_bytes == card);
    card = round_up(tried.card_bytes, card_unit);
    if (!search.is_open(card)) card = search.next();
  }
  return search.found(free.peak_held_bytes);
}

}  // namespace weir::detail
