// What release 0.3 added to the C++ interface.

#include <cstdint>
#include <vector>
#include <weir/sim.hpp>

#include "../0.1/check.hpp"

namespace {

constexpr std::size_t mib = 1 << 20;

void priorities(const weir::device& gpu, const weir::stream& on) {
  weir::pool pool(gpu, {.budget = 8 * mib});
  const weir::spillable_buffer first = pool.allocate_spillable(6 * mib, on);
  weir::spillable_buffer second = pool.allocate_spillable(6 * mib, on);
  second.set_priority(1);
  std::vector<std::uint64_t> moved;
  pool.bring_back(on, moved);
  CHECK(first.where() == weir::place::host && second.where() == weir::place::device);
  CHECK(moved.size() == 2 && pool.stats().stitched_blocks == 0);
}

void a_reserve(const weir::device& gpu, const weir::stream& on) {
  weir::pool pool(gpu, {.budget = 8 * mib, .spill = weir::spill_options{.reserve = 0.5}});
  CHECK(pool.allocate_spillable(6 * mib, on).where() == weir::place::host);
}

void one_label_sleeps(const weir::device& gpu, const weir::stream& on) {
  weir::pool pool(gpu);
  const weir::label_scope named("cache");
  const weir::buffer cache = pool.allocate(8 * mib, on);
  pool.sleep({.only_labels = {"cache"}});
  CHECK(pool.stats().sleeping_bytes == 8 * mib && pool.allocate(64, on).size() == 64);
  pool.wake();
}

}  // namespace

int main() try {
  const weir::device gpu = weir::sim::make_device({});
  const weir::stream on = gpu.make_stream();
  priorities(gpu, on);
  a_reserve(gpu, on);
  one_label_sleeps(gpu, on);
} catch (const std::exception& failure) {
  check_that(0, failure.what());
}
