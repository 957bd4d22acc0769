// 1. The *set-up* fills the card up to the reserve. It is all before the first product, and any
//    later run of blocks that no work has made and during which none dies.
// 2. Each other block has a *twin*: the earlier one with the longest equal history of work, or of
//    frees. It tells the lifetime and the traffic.
// 3. Nothing more spills until a block has had no room, or the next few are sure to have none.
// 4. From then on there is a plan. It expects the stretch since the twin once more, with the sizes
//    that change scaled, and covers its excess. A surprise makes a new plan.
// 5. What still does not fit goes to the host as it comes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/sizes.hpp"
#include "memory/spill/cover.hpp"
#include "memory/spill/reserve_advisor.hpp"
#include "memory/spill/twins.hpp"

namespace weir::detail {

/// Says of each new block whether it had better be on the host. It hears of allocations, frees and
/// perhaps of the work on blocks, and knows no device and no framework. Its time is counted in
/// allocations.
class spill_planner {
 public:
  using moment = std::size_t;
  static constexpr moment never = SIZE_MAX / 4;
  /// Smaller blocks are not worth planning for.
  static constexpr std::size_t least_bytes = mib;

  struct life {
    std::size_t bytes = 0;
    moment born = 0;
    moment died = never;  ///< The first birth that it does not see.
    moment expected_end = never;
    std::size_t twins_bytes = 0;
    double traffic = 0;
    bool is_on_host = false;
    bool is_set_up = false;  ///< Such as weights, or an optimizer's state.
    std::vector<moment> reread_at{};
    std::vector<moment> rereads{};  ///< The births of those that are reread right after its own.
  };

  struct card {
    std::size_t bytes = 0;  ///< For all blocks.
    std::size_t used_bytes = 0;
  };

  explicit spill_planner(double reserve) : reserve_(reserve) {}

  /// The result's `is_on_host` is the advice. Call `settle` once for it, and then `end`.
  std::shared_ptr<life> begin(std::size_t bytes, card now);
  /// The card had no room for it, though its figures said so: not every free byte can be used.
  void note_refusal(const life& block, card then);
  void settle(life& block, bool is_on_host);
  void end(life& block);

  /// Work that rereads its operands, as a matrix product does, wants them on the card.
  void begin_work(std::uint64_t name, bool rereads);
  void note_use(life& block, std::size_t bytes, bool is_reread);
  void end_work() { is_working_ = false; }

  /// Where what has happened shows one.
  [[nodiscard]] std::optional<double> better_reserve(std::size_t card_bytes) const {
    return advisor_.better_than(reserve_, card_bytes);
  }

 private:
  /// For each of the next moments.
  struct forecast {
    std::vector<double> excess;  ///< Over the card, if no further block spills.
    std::vector<double> bytes;   ///< Of the block that is born then.
    std::vector<expected_block> blocks{};
  };

  [[nodiscard]] life& born_at(moment when) const { return *recent_[when - recent_.front()->born]; }
  [[nodiscard]] moment lifetime_of(const life& twin) const;
  [[nodiscard]] bool never_changes(const life& block) const;
  [[nodiscard]] bool is_part_of_the_set_up(const life& block) const;
  [[nodiscard]] bool advises_the_host(const life& block, card now);
  [[nodiscard]] bool is_expected(const life& block, card now, bool is_huge);
  [[nodiscard]] std::optional<double> known_size_after(const life& twin) const;
  template <class SizeAfter>
  [[nodiscard]] forecast foresee(card now, std::size_t moments, SizeAfter size_after) const;
  [[nodiscard]] bool surely_overflows(card now) const;
  [[nodiscard]] double growth_of_sizes() const;
  void plan(card now);

  double reserve_;
  twin_finder twins_;
  moment now_ = 0;
  std::deque<std::shared_ptr<life>> recent_;
  std::unordered_map<moment, std::shared_ptr<life>> live_;  // the large ones
  std::uint64_t token_ = 0;
  bool hears_of_work_ = false;
  bool is_working_ = false;
  moment first_work_ = never;
  std::size_t lasting_run_ = 0;
  bool is_short_ = false;  // the job is known not to fit
  std::size_t stranded_bytes_ = 0;

  struct size_record {
    moment first_seen = 0;
    std::size_t became = 0;  ///< The size of the last block whose twin had this one.
    std::size_t at_distance = 0;
    moment changed_at = 0;
  };
  std::unordered_map<std::size_t, size_record> sizes_;

  moment planned_at_ = 0;
  std::size_t planned_distance_ = 0;
  std::size_t blocks_since_the_plan_ = 0;
  bool was_surprised_ = false;
  std::vector<double> planned_bytes_;
  std::vector<std::size_t> chosen_;  // counted from planned_at_

  reserve_advisor advisor_;
};

}  // namespace weir::detail
