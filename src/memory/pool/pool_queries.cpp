// The calls of a `pool_state` that neither hand out a block nor take one back.

#include "core/invariant.hpp"
#include "memory/pool/pool_state.hpp"
#include "memory/pool/shell/shortage.hpp"

namespace weir::detail {

allocation pool_state::at_address(std::uintptr_t address) {
  const std::lock_guard lock(shell_.lock);
  const allocation* const found = by_address_.find(address);
  return found != nullptr ? *found : allocation{};
}

stream_state* pool_state::home_of_address(std::uintptr_t address) {
  const std::lock_guard lock(shell_.lock);
  const allocation* const found = by_address_.find(address);
  return found != nullptr ? shell_.core.streams[home_of(*found)].handle.get() : nullptr;
}

std::vector<std::uintptr_t> pool_state::addresses() {
  const std::lock_guard lock(shell_.lock);
  return by_address_.addresses();
}

out_of_memory pool_state::note_shortage(std::size_t bytes, stream_state* on, const std::string& why,
                                        bool throws) {
  session pool(shell_);
  const stream_id asker = on != nullptr ? pool.id_of(*on) : no_stream;
  pool.advance(asker);
  // No other remedy helps past this limit. Initial bytes are for no stream, and are not one block.
  const std::size_t largest = shell_.source.traits.largest_allocation;
  out_of_memory failure =
      describe_shortage(*pool, shell_.source, bytes, asker,
                        on != nullptr && bytes > largest
                            ? "this device allows " + format_bytes(largest) + " in one block"
                            : why);
  if (on == nullptr || !pool->observers) return failure;
  const memory_usage whole = account().usage();
  const room_figures room{
      pool->room(), excess(whole.available_bytes, shell_.source.keep_free_bytes + pool->room()),
      whole.other_bytes, pool->order.graph_bytes()};
  for (const auto& each : *pool->observers) each->note_failure(failure, *on, room);
  pool.may_be_the_last = throws;
  return failure;
}

WEIR_NOINLINE out_of_memory pool_state::shortage(std::size_t bytes, stream_state* on,
                                                 const std::string& why) {
  return note_shortage(bytes, on, why, true);
}

WEIR_NOINLINE void pool_state::note_refusal(std::size_t bytes, stream_state& on) {
  const bool is_observed = session(shell_)->observers != nullptr;
  if (is_observed) note_shortage(bytes, &on, "", false);
}

void pool_state::refuse_planning_in_capture() const {
  throw error("cannot plan or make room on " + device().info().name +
              " while one of its streams is being captured into a graph");
}

pool_stats pool_state::stats() {
  session pool(shell_);
  pool.advance();
  pool_stats now = pool->stats;
  if (wrapper_) wrapper_->correct(now);
  now.held_bytes = pool->held_bytes();
  now.graph_bytes = pool->order.graph_bytes();
  now.sleeping_bytes = pool->pages.bytes(page_state::asleep);
  now.shared_bytes = pool->around.shared_bytes;
  return now;
}

void pool_state::reset_peak_held() {
  const session pool(shell_);
  pool->stats.peak_held_bytes = pool->held_bytes();
}

pool_state::occupancy pool_state::occupied() {
  session pool(shell_);
  pool.refuse_if_asleep();
  pool.advance();
  return {excess(pool->stats.live_bytes + pool->order.graph_bytes(),
                 pool->pages.bytes(page_state::asleep)),
          pool->held_bytes() + pool->room()};
}

std::size_t pool_state::usable_bytes() {
  device().reconcile();
  session pool(shell_);
  pool.advance();
  return pool->room() +
         excess(pool->held_bytes(), pool->stats.live_bytes + pool->order.graph_bytes());
}

void pool_state::set_cap(std::size_t bytes) {
  session(shell_)->budget = bytes < first_budget_.value_or(SIZE_MAX) ? bytes : first_budget_;
}

void pool_state::trim() {
  if (device().capturing() || device().is_gone()) return;
  if (wrapper_) wrapper_->drain();
  session pool(shell_);
  pool->gaps.stop();
  pool.run(policy::trim);
}

void pool_state::settle_frees(bool waits) {
  if (!device().capturing()) session(shell_).run(waits ? policy::await_frees : policy::collect);
}

gap_map pool_state::survey() {
  if (device().capturing()) refuse_planning_in_capture();
  if (wrapper_) wrapper_->drain();
  session pool(shell_);
  if (!pool.run(policy::survey)) {
    pool.refuse_if_asleep();
    throw error("cannot survey a pool of " + device().info().name + ": its siblings never rest");
  }
  gap_map copy = pool->gaps.map();
  copy.detach();
  return copy;
}

std::shared_ptr<void> pool_state::charge_shared(std::size_t bytes) {
  struct charge {
    std::shared_ptr<device_state> device;
    ledger& account;
    std::shared_ptr<shared_account> total;
    std::size_t bytes = 0;

    ~charge() {
      total->bytes -= bytes;
      account.refund(ledger::pools, bytes);
    }
  };
  // NOLINTNEXTLINE(modernize-make-shared): Clang 14 makes no aggregate from parentheses
  const std::shared_ptr<charge> made(new charge{shell_.source.device, account(), shared()});
  if (bytes > limit_bytes()) return nullptr;
  const auto promise = [&] {
    session pool(shell_);
    if (!pool.run(policy::promise, {.size = bytes})) return pool.refuse_if_asleep(), false;
    pool->promised_bytes -= as_signed(bytes);
    shell_.in_ledger -= bytes;
    shared()->bytes += made->bytes = bytes;
    return true;
  };
  return promise() || (wrapper_ && wrapper_->drain() && promise()) ? made : nullptr;
}

void pool_state::drop_spare_views() {
  session(shell_).run(policy::drop_views);
}

allocation pool_state::inner_of(const allocation& given) {
  return is_outer(given) ? wrapper_->inner_of(given) : given;
}

std::vector<run> pool_state::place_of(const allocation& given) {
  const allocation held = inner_of(given);
  return session(shell_)->place_of(held);
}

label pool_state::label_of(const allocation& held) {
  const session pool(shell_);
  const block_note* const its = pool->notes.find(held.block());
  return its != nullptr ? its->name : nullptr;
}

void pool_state::drop_label(const allocation& inner) noexcept {
  const session pool(shell_);
  const block_id first = inner.block();
  for (const block_id id : pool->pieces_of(inner, first)) {
    if (block_note* const its = pool->notes.find(id)) its->name = nullptr, its->is_drowsy = false;
  }
}

bool pool_state::sleeps(const allocation& given) {
  const allocation held = inner_of(given);
  return session(shell_)->sleeps_if_live(held);
}

bool pool_state::while_awake(const allocation& given, const std::function<bool()>& touch) {
  const allocation held = inner_of(given);
  std::shared_ptr<void> under_way;
  {
    session pool(shell_);
    pool.refuse_if_asleep();
    if (pool->sleeps_if_live(held)) return false;
    under_way = pool.take_a_ticket(false);
  }
  return touch();
}

std::shared_ptr<const void> pool_state::keep_awake(const allocation& given) {
  const allocation held = inner_of(given);
  const session pool(shell_);
  if (pool->is_asleep || pool->sleeps_if_live(held)) return nullptr;
  auto places = std::make_shared<const std::vector<run>>(pool->place_of(held));
  auto& all = pool->kept_awake;
  if (all.size() == all.capacity()) {
    std::erase_if(all, [](const auto& each) { return each.expired(); });
    all.reserve(2 * all.size() + 16);  // so that sweeps stay rare
  }
  all.push_back(places);
  return places;
}

bool pool_state::has_a_block_named(const std::string& name) {
  const session pool(shell_);
  bool found = false;
  const std::string* last_seen = nullptr;
  pool->blocks.for_each([&](block_id id) {
    const block_note* const its = found ? nullptr : pool->notes.find(id);
    if (its != nullptr && its->name && std::exchange(last_seen, its->name.get()) != its->name.get())
      found = is_named(*its->name, {&name, 1});
  });
  for (const auto& [graph, lanes] : pool->streams.lanes()) {
    for (const stream_id id : lanes) {
      for (const label& each : pool->streams[id].labels)
        found |= each && is_named(*each, {&name, 1});
    }
  }
  return found;
}

pool_layout pool_state::layout() {
  session pool(shell_);
  pool.advance();
  return pool->layout();
}

void pool_state::inspect(
    const std::function<void(const pool_layout&, const address_table<allocation>&)>& look) {
  session pool(shell_);
  look(pool->layout(), by_address_);
}

void pool_state::add_observer(const std::shared_ptr<pool_observer>& added) {
  const session pool(shell_);
  auto all = pool->observers ? *pool->observers : pool_core::observer_list();
  all.push_back(added);
  added->note_start(pool->layout());
  pool->set_observers(std::move(all));
}

void pool_state::remove_observer(const pool_observer& gone) {
  const session pool(shell_);
  auto all = pool->observers ? *pool->observers : pool_core::observer_list();
  std::erase_if(all, [&](const auto& each) { return each.get() == &gone; });
  pool->set_observers(std::move(all));
}

void pool_state::check() {
  const session pool(shell_);
  pool->audit();
  require(pool->charged_bytes() == shell_.in_ledger, "what is held is charged");
  require(shell_.in_ledger + shared()->bytes <= first_budget_.value_or(SIZE_MAX),
          "the budget holds");
}

bool pool_state::is_locked() {
  return !std::unique_lock(shell_.lock, std::try_to_lock).owns_lock();
}

}  // namespace weir::detail
