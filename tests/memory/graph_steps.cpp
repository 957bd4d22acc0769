#include "memory/graph_steps.hpp"

#include <random>

#include "backends/sim/device.hpp"
#include "device/access.hpp"

namespace weir::test {
namespace {

struct captured_block {
  buffer data;
  std::size_t branch;
  std::uint8_t value;
};

}  // namespace

void graph_family::capture(const scratch_setting& given, std::uint32_t seed) {
  std::minstd_rand random(seed + 1);
  const std::array<const stream*, 2> branches{&given.streams.front(),
                                              &given.streams[1 % given.streams.size()]};
  std::vector<captured_block> live;
  const auto join = [&](std::size_t from) {
    branches.at(1 - from)->wait(branches.at(from)->record());
  };
  const auto free_one = [&](bool is_shared) {
    std::swap(live[random() % live.size()], live.back());
    captured_block& last = live.back();
    if (is_shared) {
      join(last.branch);
      last.data.used_on(*branches.at(1 - last.branch));
      detail::sim_expect(*branches.at(1 - last.branch), last.data, last.value);
    }
    detail::sim_expect(*branches.at(last.branch), last.data, last.value);
    live.pop_back();
  };
  const auto record = [&] {
    join(0);
    for (std::uint8_t step = 200 + random() % 40; step < 240; ++step) {
      const std::size_t branch = random() % 3 / 2;
      const std::size_t action = random() % 8;
      if (action == 0) join(branch);
      if (action != 0 && action < 4 && !live.empty()) free_one(action == 1);
      if (action < 4) continue;
      const std::size_t bytes = 1 + random() % (4 * given.typical_bytes >> random() % 4);
      if (auto made = given.from.try_allocate(bytes, *branches.at(branch))) {
        branches.at(branch)->fill(*made, step);
        live.push_back({std::move(*made), branch, step});
      }
    }
    if (random() % 4 == 0) use_a_scratchpad(given, random());
    while (live.size() > seed % 2) free_one(false);
    join(1);
  };
  graphs_.push_back(sim::capture(*branches[0], record, memory_));
  for (captured_block& each : live) results_.push_back(std::move(each.data));
}

void graph_family::replay(const stream& on, std::uint32_t choice) {
  if (graphs_.empty()) return;
  on.wait(last_use_);
  sim::replay(on, graphs_[choice % graphs_.size()]);
  note_use(on);
}

void graph_family::use_a_result(const stream& on) {
  if (results_.empty()) return;
  on.wait(last_use_);
  sim::launch(on, {results_.back()}, {});
  results_.back().reset(on);
  results_.pop_back();
  note_use(on);
}

void graph_family::note_use(const stream& on) {
  for (;;) try {
      last_use_ = on.record();
      return;
    } catch (const error&) {
      // That call was made to fail, and the next launch must come after this one all the same.
    }
}

std::size_t graph_family::live_bytes(const pool& of) const {
  std::size_t bytes = 0;
  for (const buffer& each : results_)
    bytes +=
        detail::access::allocation_of(each).pool == &detail::access::state(of) ? each.size() : 0;
  return bytes;
}

}  // namespace weir::test
