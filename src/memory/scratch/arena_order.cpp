#include "memory/scratch/arena_order.hpp"

#include <algorithm>

#include "device/access.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {

arena_order::arena_order(const stream& home, bool host_writes)
    : home_(home), host_writes_(host_writes), users_{{access::state(home).shared_from_this()}} {}

// The home stream stands behind the block's last owner, and behind every reuse so far.
void arena_order::add(stream_state& other) {
  stream_state& home = access::state(home_);
  check_device("the stream", other.device(), home.device());
  const auto is_it = [&](const user& each) { return each.stream.get() == &other; };
  if (std::any_of(users_.begin(), users_.end(), is_it)) return;
  if (!host_writes_) other.wait_for(home, home.seal());
  users_.push_back({other.shared_from_this()});
}

void arena_order::note_free() noexcept {
  if (users_.size() == 1 && !host_writes_) return;
  pending_ = true;
  for (user& each : users_) {
    each.had_ended = !each.stream->takes_work();
    each.freed_in = each.stream->open();
    try {
      if (each.stream->eager() && !each.stream->device().is_gone())
        each.stream->seal_through(each.freed_in);
    } catch (const std::exception&) {
      // The next allocation tries again.
    }
  }
}

void arena_order::order_streams() {
  // All fences first, so that none stands behind one of these waits.
  for (const user& each : users_) each.stream->seal_through(each.freed_in);
  for (const user& earlier : users_) {
    if (host_writes_) earlier.stream->wait_on_host(earlier.freed_in);
    for (const user& later : users_) later.stream->wait_for(*earlier.stream, earlier.freed_in);
  }
  pending_ = false;
  std::erase_if(users_, [](const user& each) { return each.had_ended; });
}

void arena_order::give_back(buffer& block) noexcept {
  const allocation& held = access::allocation_of(block);
  if (held.pool == nullptr || held.pool->device().is_gone()) return;
  try {
    for (const user& each : users_) held.pool->used_on(held, *each.stream);
  } catch (const std::exception&) {
    // There is no way to tell when it is free, so it never is.
    access::allocation_of(block) = {};
  }
  block.reset();
}

}  // namespace weir::detail
