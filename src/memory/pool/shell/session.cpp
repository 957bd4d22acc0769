// Memory can move between siblings while they are asked in turn, and would then be counted as taken
// twice. So a refusal rests on figures from one moment, at which the pool holds all their locks. It
// only tries those locks, and starts again if one is taken.

#include "memory/pool/shell/session.hpp"

#include <exception>

#include "device/access.hpp"
#include "device/graphs.hpp"
#include "memory/pool/core/book.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

constexpr std::size_t least_fences_between_drops = 4;
/// A free learns of waits among so many streams without the heap.
constexpr std::size_t usual_slots = 16;

/// Only releases the lock for a moment.
struct take_a_pause {
  unsigned round;
};

}  // namespace

session::~session() {
  const auto observers = pool_.observers;
  std::vector<std::shared_ptr<lender>> siblings;
  if (own_) siblings.swap(own_->work.siblings);
  if (own_ && !shell_.spare) shell_.spare = std::move(own_);
  shell_.unlock();  // from here on, the pool may be gone
  give_way();
  if (!observers) return;
  for (const auto& each : *observers) each->follow_up(may_be_the_last);
}

errand& session::work() {
  if (!own_)
    own_ = shell_.spare ? std::move(shell_.spare) : std::make_unique<pool_shell::workspace>();
  return own_->work;
}

bool session::run(const policy::job& to_do, const request& want) {
  const stream_hold asker(*this, want.stream);
  errand& lists = work();
  lists.block = no_block;
  lists.view = no_view;
  policy::tries tried{want};
  const stream_id first_in_view = shell_.last_in_view;
  is_stale_ = true;
  while (tried.goes_on()) {
    const bool must_draw = tried.has_surveyed && (is_stale_ || tried.has_just_surveyed);
    if (is_stale_) {
      const std::size_t count =
          to_do.sees_some_at_first ? policy::streams_to_look_at(pool_, tried) : SIZE_MAX;
      pool_.streams.choose_pending(first_in_view, count, want.stream, lists.in_view);
      if (!lists.in_view.empty()) shell_.last_in_view = lists.in_view.back();
      advance(want.stream, to_do.sees_all_streams, lists.in_view);
    }
    if (pool_.is_asleep && !to_do.runs_asleep) break;
    if (must_draw && !draw_gaps(tried.sees_others)) {
      take_a_pause pause{tried.steps++};
      call_driver(pause, no_stream);
      continue;
    }
    policy::proposal next = policy::decide(to_do, std::as_const(pool_), tried, lists, own_->notes);
    if (!next) break;
    const auto carry_out = [&](auto& step) { return perform(step, tried.want); };
    tried.note(*next, next->what ? std::visit(carry_out, *next->what) : outcome::done, lists);
  }
  given_bytes_ = tried.given_bytes;
  return tried.is_done;
}

template <class Step>
outcome session::perform(Step& step, const request& want) {
  errand& lists = own_->work;
  book keeper(pool_, want, lists);
  outcome got = outcome::failed;
  std::exception_ptr failure;
  if constexpr (book::holds_memory<Step>) ++pool_.tickets;
  if constexpr (book::grows<Step>) ++pool_.growths;
  try {
    const bool needs_driver = keeper.begin(step);
    got = !charge_ledger() ? outcome::no_room
          : needs_driver   ? call_driver(step, want.stream)
                           : outcome::done;
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    keeper.finish(step, got);
  } catch (...) {
    failure = std::current_exception();
    // Nothing has used it, and there is no heap to note it with.
    if (lists.made) keep_until_exit(std::exchange(lists.made, nullptr));
  }
  if constexpr (book::grows<Step>) --pool_.growths;
  if constexpr (book::holds_memory<Step>) finish_ticket(), refund_ledger();
  lists.parts.clear();
  lists.views.clear();
  lists.ids.clear();
  lists.trash.clear();
  lists.parts_done = lists.views_done = 0;
  if (failure) std::rethrow_exception(failure);
  return got;
}

// The only function that releases the lock.
template <class Step>
outcome session::call_driver(Step& step, stream_id asker) {
  errand& lists = own_->work;
  stream_table& streams = pool_.streams;
  lists.streams.clear();
  for (const mark& each : lists.waits)
    lists.streams.push_back({each, streams[each.stream].handle.get()});
  for (const errand::wait& each : lists.streams) ++streams[each.point.stream].references;
  lists.asker = asker != no_stream ? streams[asker].handle.get() : nullptr;
  lists.finished_before = shell_.source.finished;
  lists.counted = {};
  const std::size_t calls_before = page_calls;
  const auto come_back = [&] {
    const std::size_t calls = book::holds_memory<Step> ? page_calls - calls_before : 0;
    give_way();
    shell_.lock.lock();
    pool_.stats.fences += lists.counted.fences;
    pool_.stats.stream_waits += lists.counted.stream_waits;
    pool_.stats.host_waits += lists.counted.host_waits;
    pool_.stats.memory_calls += lists.counted.memory_calls + calls;
    for (const errand::wait& each : lists.streams) {
      stream_record& its = streams[each.point.stream];
      --its.references;
      if (each.was_polled)
        std::tie(its.refused_a_fence, its.refused_a_poll) =
            std::pair(each.fence_failed, each.poll_failed);
      look_at(each.point.stream, false);
    }
  };

  is_stale_ = true;
  shell_.unlock();
  outcome got = outcome::done;
  try {
    if constexpr (std::is_same_v<Step, take_a_pause>) back_off(step.round);
    got = driver(shell_.source, lists).run(step);
  } catch (...) {
    come_back();
    throw;
  }
  come_back();
  return got;
}

void session::put_blank_pages_to_sleep() {
  steps::put_to_sleep step;
  work().waits.clear();
  perform(step, {});
}

std::shared_ptr<void> session::take_a_ticket(bool pins_pages) {
  struct held {
    ~held() {
      session pool(*shell);
      if (pins_pages) pool->is_remapping = false;
      pool.finish_ticket();
    }

    pool_shell* shell = nullptr;
    bool pins_pages = false;
  };
  const auto made = std::make_shared<held>();
  made->shell = &shell_;
  made->pins_pages = pins_pages;
  ++pool_.tickets;
  pool_.is_remapping |= pins_pages;
  return made;
}

void session::finish_ticket() noexcept {
  --pool_.tickets;
  shell_.source.finished.store(shell_.source.finished.load(std::memory_order_relaxed) + 1,
                               std::memory_order_release);
}

bool session::charge_ledger() {
  const std::size_t more = excess(pool_.charged_bytes(), shell_.in_ledger);
  if (more == 0) return true;
  is_stale_ = true;
  use_driver(shell_.source.device->backend());
  if (!shell_.source.try_charge(more)) return false;
  shell_.in_ledger += more;
  return true;
}

void session::refund_ledger() noexcept {
  pool_.stats.peak_held_bytes = std::max(pool_.stats.peak_held_bytes, pool_.held_bytes());
  const std::size_t less = excess(shell_.in_ledger, pool_.charged_bytes());
  if (less != 0)
    pool_source::refund(*shell_.source.traits.account, pool_.rules.keeps_segments, less);
  shell_.in_ledger -= less;
}

void session::look_at(stream_id id, bool with_waits, bool may_use_the_heap) {
  stream_record& its = pool_.streams[id];
  const stream_state& stream = *its.handle;
  if (with_waits) stream.waits().copy_to(its.seen.waits, may_use_the_heap);
  if (its.is_lane) return;
  its.seen.is_closed = stream.closed();
  its.seen.completed = stream.completed();
  const bool takes_a_fence = stream.takes_late_fences() && !its.refused_a_fence;
  its.seen.reachable = its.refused_a_poll ? its.seen.completed
                       : takes_a_fence    ? UINT64_MAX
                                          : stream.sealed();
}

void session::notice_ended_graphs() {
  const std::uint64_t endings = ended_graph_memories;
  if (std::exchange(shell_.graph_endings_seen, endings) == endings) return;
  const auto& lanes = pool_.streams.lanes();
  for (auto each = lanes.begin(); each != lanes.end();) {
    const graph_state* const graph = each++->first;
    if (!graph->has_ended()) continue;
    pool_.streams.end_graph(graph);
    pool_.gaps.lose_track();
  }
}

void session::advance(stream_id asker, bool sees_all_streams,
                      const std::vector<stream_id>& in_view) {
  is_stale_ = false;
  const pool_source& source = shell_.source;
  notice_ended_graphs();
  if (sees_all_streams) pool_.streams.for_each([&](stream_id id) { look_at(id, false); });
  for (const stream_id id : pool_.streams.pending_or(in_view))
    look_at(id, pool_.streams[id].parked_bytes != 0);
  if (asker != no_stream) look_at(asker, true);
  pool_.around = {.ledger_left = source.ledger_left(),
                  .shared_bytes = source.shared->bytes,
                  .spare_mappings = source.device->spare_mappings(),
                  .is_capturing = source.device->capturing()};
  pool_.sort_out_frees();
}

/// False if a sibling is busy, and so no figure can be had that holds for them all at once.
bool session::draw_gaps(bool sees_others) {
  gap_map& gaps = pool_.gaps.update();
  surroundings& around = pool_.around;
  if (sees_others) {
    const std::vector<std::shared_ptr<lender>>& siblings = own_->work.siblings;
    std::size_t frozen = 0;
    around.lendable_bytes = 0;
    for (; frozen < siblings.size(); ++frozen) {
      const std::optional<std::size_t> bytes = siblings[frozen]->try_to_freeze();
      if (!bytes) break;
      around.lendable_bytes += *bytes;
    }
    around.ledger_left = shell_.source.ledger_left();
    around.leaving_shared_bytes = own_->work.leaving_shared_bytes;
    for (std::size_t i = 0; i < frozen; ++i) siblings[i]->thaw();
    if (frozen != siblings.size()) return false;
  }
  // The map takes pages that sleep for held ones.
  const std::size_t asleep = pool_.pages.bytes(page_state::asleep);
  gaps.set_limits({.by_budget = as_signed(std::min(pool_.own_budget(), max_bytes) +
                                          around.leaving_shared_bytes + asleep),
                   .by_ledger = around.ledger_left +
                                as_signed(pool_.charged_bytes() + asleep + around.lendable_bytes)});
  return true;
}

stream_id session::id_of(stream_state& stream) {  // NOLINT(misc-no-recursion): a lane's is no lane
  stream_table& streams = pool_.streams;
  if (const stream_id known = streams.find(&stream, stream.slot()); known != no_stream)
    return known;
  check_device("the stream", stream.device(), *shell_.source.device);
  if (streams.is_due_for_a_sweep()) run(policy::forget_streams);
  stream_record made{.handle = stream.shared_from_this(), .name = stream.name()};
  made.seen.waits.reserve(usual_slots);
  made.fences_each_free = stream.eager() || !pool_.rules.is_in_order;
  if (const graph_lane* const lane = stream.as_lane()) {
    const std::shared_ptr<stream_state> real = lane->real();
    if (real && lane->graph()->rule() == graph_rule::by_stream)
      made.outside = streams.mark_at(id_of(*real), 0);
    made.fences_each_free = true;  // so that no free on it takes the fast path
    made.is_lane = true;
    made.graph = lane->graph().get();
    if (made.graph->has_ended()) --shell_.graph_endings_seen;  // so that it is noticed
  }
  if (const stream_id meanwhile = streams.find(&stream, stream.slot()); meanwhile != no_stream)
    return meanwhile;
  return streams.add(std::move(made), pool_.blocks);
}

void session::refuse_if_asleep() const {
  if (!pool_.is_asleep) return;
  throw error("cannot allocate on " + shell_.source.device->info().name +
              " while the pool is asleep; wake it");
}

void session::free(const allocation& held, stream_id on, epoch covering) noexcept {
  stream_table& streams = pool_.streams;
  const stream_hold last_user(*this, on);
  const block_id first = held.block();
  const auto open_of = [&](stream_id id) { return streams[id].handle->open(); };
  const bool is_shared = pool_.blocks[first].is_shared();
  bool must_tell =
      shell_.source.traits.poisoned || (streams[on].fences_each_free && !streams[on].is_lane);
  if (!is_shared && !streams[on].fences_each_free) covering = open_epoch;
  for (const block_id id : pool_.pieces_of(held, first)) {
    block_note* const its = pool_.notes.find(id);
    if (its == nullptr) continue;
    if (streams.graph_of(its->lane) != nullptr)
      its->lane.until = open_of(its->lane.stream), covering = open_epoch;
    for (mark& each : its->users) {
      each.until = open_of(each.stream);
      if (each.stream == on) covering = open_epoch;
      must_tell |= streams[each.stream].fences_each_free && !streams[each.stream].is_lane;
    }
  }
  const mark last = streams.mark_at(on, covering != open_epoch ? covering : open_of(on));
  try {
    if (must_tell && !pool_.sleeps(held) && !shell_.source.device->is_gone())
      tell_streams(held, last);
  } catch (const std::exception&) {
    // The block stays pending until each stream's next fence.
  }
  look_at(on, is_shared, false);
  if (is_shared) {
    for (const mark& each : pool_.notes.find(first)->users) look_at(each.stream, false);
  }
  pool_.free(held, last, streams.several() && streams[on].handle->known_idle());
}

// The block is still live, so no other thread meets it before its fences are made.
void session::tell_streams(const allocation& held, mark last) {
  errand& lists = work();
  lists.waits.clear();
  if (const block_note* const its = pool_.notes.find(held.block())) {
    lists.waits = its->users;
    if (pool_.streams.graph_of(its->lane) != nullptr) lists.waits.add(its->lane);
  }
  lists.waits.add(last);
  end_uses step{shell_.source.traits.poisoned ? &held : nullptr};

  // A stream that is fenced at each free mostly takes those blocks again itself, and nobody ever
  // asks for their fences. Polling would get rid of them too, but costs driver calls.
  stream_record& freeing = pool_.streams[last.stream];
  if (freeing.handle->serves_one_pool() && last.until >= freeing.drops_fences_at) {
    std::vector<block_id>& listed = own_->notes.seeds;
    listed.clear();
    lists.epochs.clear();
    pool_.blocks.list_largest(last.stream, SIZE_MAX, listed);
    for (const stream_id id : pool_.streams.pending())
      pool_.blocks.list_largest(shelf::parked_by(id), SIZE_MAX, listed);
    for (const block_id id : listed) {
      pool_.order.for_each_wait(id, [&](const mark& each) {
        if (each.stream == last.stream) lists.epochs.push_back(each.until);
      });
    }
    freeing.drops_fences_at = last.until + listed.size() + least_fences_between_drops;
    step.drops_fences = freeing.handle.get();
  }
  call_driver(step, no_stream);
}

}  // namespace weir::detail
