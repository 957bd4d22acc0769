// Memory in separate allocations of the driver's.
//
// One live block keeps its whole segment, and two empty segments never make a larger one. Three
// rules keep what is held close to what is live:
//
// - A block that is much smaller than an empty segment leaves it whole, as long as a segment of its
//   own costs little.
// - Empty segments that a request passes over go back, once the pool holds too much. Only a request
//   that is new, by its size or by the peak that it sets, does that. So a frame that repeats never
//   gives back in its second run what it needs in the third.
// - If such a segment was only just too small, sizes are rising. The new one gets room for that.

#include "memory/pool/backing.hpp"

namespace weir::detail {
namespace {

class segmented_backing final : public backing {
 public:
  explicit segmented_backing(const setup& given)
      : backing(given), driver_allocated_(given.options.driver_allocated) {}

  [[nodiscard]] size_history* history() override { return &sizes_; }

  [[nodiscard]] bool keeps_whole(const run& free, std::size_t size) const override {
    const offset_allocator::segment& home = blocks_.segments()[free.segment];
    if (rules().one_block_each) return size < home.smallest_request;
    if (free.bytes.size() != home.size || size >= home.smallest_request || size >= home.opened_to)
      return false;
    return size <= growth_rules::small_request ||
           stats_.held_bytes <= stats_.peak_live_bytes + stats_.peak_live_bytes / 32;
  }

  std::size_t review(request& want) const override {
    const std::size_t peak = peak_with(want.size);
    const std::size_t allowed =
        std::max({peak + peak / 10 * 3, initial_bytes_, 2 * growth_rules::small_segment});
    if (stats_.held_bytes + want.size <= allowed) return 0;
    // Room that stays with a block is lost to others, which matters near the limit.
    if (want.growth == growth_policy::generous && want.size > growth_rules::small_request &&
        stats_.held_bytes < rules().limit_bytes / 2 &&
        blocks_.has_spare_of({want.size / 8 * 7, want.size})) {
      want.growth = growth_policy::roomy;
    }
    if (peak == stats_.peak_live_bytes && !sizes_.is_new(want.size)) return 0;
    return stats_.held_bytes + bytes_for(want) - allowed;
  }

  [[nodiscard]] std::size_t missing_bytes(const std::optional<run>& place,
                                          std::size_t size) const override {
    return place ? 0 : size;
  }

  growth grow(const request& want, const std::optional<run>& /*place*/, may_unlock lock) override {
    const std::size_t bytes = bytes_for(want);
    const transit::scope growing(under_way_, transit::growing);
    std::unique_ptr<region> made;
    const growth::kind outcome = charge_for(bytes, lock, [&] {
      made = device().allocate(
          {kind(), bytes, want.alignment, driver_allocated_, rules().one_block_each});
      if (made) residents()->add(*made, {0, bytes});
      return made != nullptr;
    });
    if (outcome != growth::no_room) ++stats_.memory_calls;
    if (outcome == growth::refused && bytes > want.size) return {growth::asked_for_more};
    if (outcome != growth::done) return {outcome};

    try {
      const std::size_t slack = want.growth == growth_policy::roomy ? bytes - want.size : 0;
      const block_id id = add_region(made,
                                     {.size = bytes,
                                      .smallest_request = smallest_request(bytes, want.growth),
                                      .largest_slack = rules().one_block_each ? bytes : slack},
                                     shelf::idle);
      note_held(id);
      return {growth::done, run{id, blocks_[id].segment, {0, want.size + slack}}};
    } catch (const std::bad_alloc&) {
      destroy(std::move(made), bytes, lock);
      throw;
    }
  }

  [[nodiscard]] extent portion(const run& returnable, std::size_t /*bytes*/) const override {
    return returnable.bytes;
  }

  void return_to_driver(block_id id, may_unlock lock) override {
    const std::size_t bytes = blocks_[id].size;
    note_released(id);
    destroy(remove_region(blocks_[id].segment), bytes, lock);
  }

 private:
  /// Room for further blocks never takes the pool more than a quarter past its peak.
  [[nodiscard]] std::size_t bytes_for(const request& want) const {
    const std::size_t peak = peak_with(want.size);
    const std::size_t thrifty =
        std::max(excess(peak + peak / 4, stats_.held_bytes), growth_rules::small_segment);
    return rules().segment_bytes(
        want.size, want.growth,
        want.growth == growth_policy::generous ? std::min(room(), thrifty) : room());
  }

  [[nodiscard]] std::size_t smallest_request(std::size_t segment_bytes, growth_policy how) const {
    if (rules().one_block_each) return segment_bytes - segment_bytes / 4;
    const bool large =
        segment_bytes > growth_rules::medium_segment && how != growth_policy::initial;
    return large ? segment_bytes / 16 : 0;
  }

  void destroy(std::unique_ptr<region> gone, std::size_t bytes, may_unlock lock) {
    lock.without([&] {
      residents()->remove(*gone, {0, bytes});
      gone.reset();
    });
    ++stats_.memory_calls;
    refund(bytes);
  }

  bool driver_allocated_;
  size_history sizes_;
};

}  // namespace

std::unique_ptr<backing> make_segmented_backing(const backing::setup& given) {
  return std::make_unique<segmented_backing>(given);
}

}  // namespace weir::detail
