#include "memory/scratch_steps.hpp"

#include <random>

#include "backends/sim/device.hpp"

namespace weir::test {
namespace {

/// Blocks in the order of their making. Each is checked when it ends, so `sim` sees any overlap.
class filled_blocks {
 public:
  explicit filled_blocks(const scratch_setting& given) : given_(given) {}

  void add(span block, const stream& on) {
    if (block.empty()) return;
    if (given_.kind != memory::device) detail::sim_host_write(block);
    on.fill(block, ++last_value_);
    blocks_.push_back({block, &on, last_value_});
  }

  [[nodiscard]] std::size_t count() const { return blocks_.size(); }

  void end_all_but(std::size_t count) {
    for (; blocks_.size() > count; blocks_.pop_back()) {
      detail::sim_expect(*blocks_.back().on, blocks_.back().bytes, blocks_.back().value);
    }
  }

 private:
  struct block {
    span bytes;
    const stream* on;
    std::uint8_t value;
  };

  const scratch_setting& given_;
  std::vector<block> blocks_;
  std::uint8_t last_value_ = 100;
};

}  // namespace

void use_a_scratchpad(const scratch_setting& given, std::uint32_t seed) {
  std::minstd_rand random(seed + 1);
  scratchpad scratch(given.streams[0], given.from);
  filled_blocks blocks(given);
  std::vector<std::pair<scratchpad::position, std::size_t>> marks;
  for (std::size_t steps = random() % 20; steps != 0; --steps) {
    const std::size_t action = random() % 8;
    if (action == 0) marks.emplace_back(scratch.mark(), blocks.count());
    if (action == 1) sim::step(given.gpu);
    if (action == 2 && !marks.empty()) {
      blocks.end_all_but(marks.back().second);
      scratch.rewind(marks.back().first);
      if (random() % 2 == 0) marks.pop_back();
    }
    if (action < 3) continue;
    try {
      const std::size_t bytes = random() % (2 * given.typical_bytes >> random() % 8);
      blocks.add(scratch.allocate(given.kind, bytes, std::size_t{1} << random() % 10),
                 given.streams[0]);
    } catch (const out_of_memory&) {
      // It goes on with what it has.
    }
  }
  blocks.end_all_but(0);
}

void use_an_arena(const scratch_setting& given, std::uint32_t seed) try {
  std::minstd_rand random(seed + 1);
  frame_arena arena(given.from, 4 * given.typical_bytes, given.streams[0]);
  filled_blocks blocks(given);
  filled_blocks permanent(given);
  std::vector<std::size_t> stages;
  for (std::size_t steps = random() % 30; steps != 0; --steps) {
    const stream& on = given.streams[random() % given.streams.size()];
    const std::size_t bytes = random() % (given.typical_bytes / 2);
    const std::size_t action = random() % 12;
    arena.used_on(on);
    if (action == 0) sim::step(given.gpu);
    if (action == 1) permanent.add(arena.permanent(std::to_string(steps), bytes / 4), on);
    if (action == 2 || action == 3) {
      blocks.end_all_but(0);
      stages.clear();
      arena.reset();
    }
    if (action == 4) {
      arena.push("stage");
      stages.push_back(blocks.count());
    }
    if (action == 5 && !stages.empty()) {
      blocks.end_all_but(stages.back());
      stages.pop_back();
      arena.pop("stage");
    }
    if (action == 6 && given.kind == memory::device) {
      arena.reuse_group([&] { on.fill(arena.allocate("first", bytes), 1); },
                        [&] { blocks.add(arena.allocate("second", bytes / 2), on); });
    }
    if (action > 6) blocks.add(arena.allocate("block", bytes), on);
  }
  blocks.end_all_but(0);
  permanent.end_all_but(0);
} catch (const out_of_memory&) {
  // The pool or the arena is full. The arena's end is part of the test all the same.
}

}  // namespace weir::test
