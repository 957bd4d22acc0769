#include "worker.hpp"

#include "memory/pool/pool_state.hpp"

namespace weir::test::soak {

void worker::run(std::size_t operations) {
  for (const std::size_t end = done_ + operations; done_ < end;) {
    world_.attempt([&] {
      disturb();
      filled_block& slot = slots_.at(random_() % slots_.size());
      if (one_in(100)) world_.swap_with_other_threads(slot);
      if (slot.home) return check_and_free(std::exchange(slot, {}));
      const stream on = world_.any_stream(random_);
      // OpenCL has no commands on pinned memory.
      const bool pinned = one_in(50) && world_.backend != detail::backend_kind::opencl;
      allocate_and_fill(slot, on, pinned ? *world_.staging : *world_.blocks,
                        pinned ? 1 : world_.now.scale);
    });
  }
}

void worker::let_go_of_all() {
  slots_ = {};
  graphs_ = {};
  spillables_ = {};
}

std::size_t worker::any_size(std::size_t scale) {
  return 1 + random_() % (scale * (one_in(200) ? 512 * kib : (16 * kib) >> random_() % 8));
}

void worker::count_operations(std::size_t more) {
  done_ += more;
  world_.seen.operations.fetch_add(more, std::memory_order_relaxed);
}

void worker::allocate_and_fill(filled_block& slot, const stream& on, pool& from,
                               std::size_t scale) {
  slot = {from.allocate(any_size(scale), on, one_in(50) ? 4 * kib : 256), on, std::nullopt};
  count_operations(1);
  const detail::allocation& held = detail::access::allocation_of(slot.block);
  if (detail::is_outer(held)) {
    ++world_.seen.guarded;
  } else if (detail::view_of(held) != detail::no_view) {
    ++world_.seen.stitched;
  }
  const auto value = static_cast<std::uint8_t>(random_());
  on.fill(world_.touched(slot.block, value), value);
  slot.value = value;
}

void worker::check_and_free(filled_block ending) {
  count_operations(1);
  const stream reader = one_in(8) ? world_.any_stream(random_) : *ending.home;
  const bool elsewhere = &detail::access::state(reader) != &detail::access::state(*ending.home);
  if (elsewhere) reader.wait(ending.home->record());
  const bool shares = elsewhere && one_in(2);
  if (shares) ending.block.used_on(reader);
  const auto check = [&] {
    if (ending.value)
      world_.expect(reader, world_.touched(ending.block, *ending.value), *ending.value);
  };
  world_.attempt(check);
  ending.home.reset();
  if (elsewhere && !shares) ending.block.reset(reader);
}

void worker::disturb() {
  if (!one_in(64)) return;
  if (world_.simulated) {
    for (int left = 160; left != 0 && sim::step(world_.gpu);) --left;
  }
  if (one_in(4)) world_.any_stream(random_).synchronize();
  if (one_in(300)) world_.blocks->trim();
  if (one_in(300)) detail::access::state(*world_.blocks).check();
  if (one_in(50)) world_.replace_a_stream(random_);
  if (one_in(16)) world_.plan_a_failure(random_() % 8);
  if (one_in(30)) capture_a_graph();
  if (one_in(10)) replay_a_graph();
  if (one_in(100)) share_a_block();
  if (one_in(4)) use_a_scratchpad();
  if (one_in(2)) spill_a_buffer();
  if (one_in(30) && world_.now.streams_stall) stall_two_streams();
}

}  // namespace weir::test::soak
