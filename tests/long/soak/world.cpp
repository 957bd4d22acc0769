#include "world.hpp"

#include <algorithm>
#include <cstring>

#include "support/drivers.hpp"

namespace weir::test::soak {

using detail::backend_kind;

world::world(const device& on) : gpu(on) {}

void world::end_the_pool() {
  cancel_failure();
  if (blocks && now.checked) blocks->check();
  blocks.reset();
}

void world::start_a_pool(randomness& random) {
  end_the_pool();
  while (streams_.size() < stream_count) streams_.push_back(gpu.make_stream());
  if (!staging) staging.emplace(gpu, pool_options{.kind = memory::pinned});
  now.checked = random() % 8 == 0;
  // A checked pool fills and reads every block that is freed.
  const std::size_t scales = now.checked ? 3 : (simulated ? 13 : 10);
  now.scale = std::size_t{1} << random() % scales;
  now.budgeted = random() % 4 != 0;
  // At its limit, a pool may make one stream wait for another.
  now.streams_stall = !now.budgeted && !simulated;
  now.calls_fail = simulated || (backend == backend_kind::cuda && !now.streams_stall);
  pool_options options{.checked = now.checked};
  if (now.budgeted) options.budget = 2 * mib * now.scale;
  if (random() % 2 == 0) options.spill = spill_options{};
  blocks.emplace(gpu, options);
}

void world::sleep_and_wake() {
  if (!has_pages || !attempt([&] { blocks->sleep(); })) {
    cancel_failure();
    if (has_pages) blocks->wake();
    return;
  }
  if (backend != backend_kind::cpu && blocks->stats().held_bytes != 0) ++seen.corrupt;
  ++seen.sleeps;
  if (!attempt([&] { blocks->wake(); })) blocks->wake();
}

std::size_t world::leaked_bytes() {
  cancel_failure();
  handed_over_ = {};
  end_the_pool();
  staging.reset();
  streams_.clear();
  const auto held = [&] {
    while (simulated && sim::step(gpu)) {
    }
    return gpu.usage().pool_bytes + detail::host_ledger()->usage().pool_bytes +
           (simulated ? detail::driver_of(gpu).used_bytes() : 0);
  };
  return eventually([&] { return held() == 0; }) ? 0 : held();
}

stream world::any_stream(randomness& random) {
  const std::lock_guard lock(mutex_);
  return streams_[random() % stream_count];
}

void world::replace_a_stream(randomness& random) {
  stream other = gpu.make_stream({.eager_fences = random() % 4 == 0});
  ++seen.streams;
  const std::lock_guard lock(mutex_);
  std::swap(other, streams_[random() % stream_count]);
}

void world::swap_with_other_threads(filled_block& slot) {
  const std::lock_guard lock(mutex_);
  std::swap(slot, handed_over_);
}

span world::touched(span block, std::uint8_t value) const {
  const std::size_t bytes = std::min(block.size(), simulated ? SIZE_MAX : 4 * kib);
  return block.subspan(value % 2 == 0 ? 0 : block.size() - bytes, bytes);
}

void world::expect(const stream& on, span block, std::uint8_t value) {
  const auto compare = [value, &corrupt = seen.corrupt](std::span<const std::uint8_t> bytes) {
    if (bytes[0] != value || std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0)
      ++corrupt;
  };
  if (simulated) {
    detail::sim_expect(on, block, value);
  } else if (backend == backend_kind::cpu) {
    cpu::launch(on, [=, bytes = block.as<std::uint8_t>()] { compare(bytes); });
  } else {
    compare(contents(on, block));
  }
  ++seen.blocks_checked;
}

void world::plan_a_failure(std::size_t calls_before) {
  constexpr int unknown_error = 999;
  constexpr int no_memory = 2;
  if (!now.calls_fail) return;
  if (!simulated) {
    stand_in()->fail("", calls_before, calls_before % 2 == 0 ? unknown_error : no_memory);
  } else {
    sim::fail_call(gpu, calls_before);
  }
}

void world::cancel_failure() {
  if (!now.calls_fail) return;
  simulated ? sim::fail_call(gpu, SIZE_MAX) : void(stand_in()->cancel_failure());
}

bool world::was_planned(const error& failure) {
  const std::string_view text = failure.what();
  return text.ends_with("being captured into a graph") || text.ends_with("as it was asked to") ||
         text.ends_with("(from the stand-in)");
}

}  // namespace weir::test::soak
