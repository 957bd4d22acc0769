#include "memory/pool/shell/driver.hpp"

#include <algorithm>

#include "memory/pool/policy/constants.hpp"

namespace weir::detail {
namespace {

/// What spilling leaves to the rest of the machine, unless it is given a limit.
constexpr std::size_t host_reserve = 4 * gib;
/// How long even an idle stream may take to pass a new fence.
constexpr std::chrono::milliseconds fence_latency{1};

template <class Call>
bool fails(Call call) try {
  call();
  return false;
} catch (const error&) {
  return true;
}

outcome done_if(bool holds) {
  return holds ? outcome::done : outcome::refused;
}

std::vector<range_part> ranges_of(std::span<const ticket::part> parts) {
  std::vector<range_part> all;
  for (const ticket::part& each : parts) all.push_back({each.memory, each.place.bytes});
  return all;
}

}  // namespace

pool_source::pool_source(device_state& owner, const pool_options& options,
                         const pool_extras& extras)
    : device(owner.shared_from_this()),
      kind(options.kind),
      traits(owner.traits(kind)),
      driver_allocated(options.driver_allocated || extras.segments),
      own_segments(extras.segments),
      advice(extras.advice),
      residents(std::make_shared<resident_set>(owner, options.keep)) {
  const bool paged = !driver_allocated && options.budget.value_or(SIZE_MAX) >= traits.page_bytes &&
                     traits.page_bytes != 0;
  const bool whole_buffers = options.whole_buffers && traits.has_sub_buffers;
  if (whole_buffers && options.initial_bytes != 0)
    throw invalid_argument("a pool of whole buffers has no initial bytes; allocate and free them");
  const std::size_t limit =
      own_segments ? max_bytes
                   : std::min(options.budget.value_or(max_bytes), traits.account->capacity());
  keep_free_bytes = kind == spill_memory && !options.budget ? std::min(limit / 2, host_reserve) : 0;
  rules = {.page_bytes = paged ? traits.page_bytes : 0,
           .block_alignment = std::max({granule, traits.alignment, extras.block_alignment}),
           .limit_bytes = limit - keep_free_bytes,
           .largest_request = own_segments ? limit : std::min(limit, traits.largest_allocation),
           .segment_step = paged ? 1 : traits.segment_step,
           .one_block_each = whole_buffers || traits.is_taken_whole || extras.one_block_each,
           .keeps_segments = own_segments != nullptr,
           .piece_bytes = extras.piece_bytes,
           .initial_bytes = options.initial_bytes,
           .is_in_order = kind == memory::device || kind == spill_memory,
           .stitches = paged && traits.pages == page_kind::handles,
           .ranges_grow = traits.ranges_grow,
           .lowered = traits.lowered,
           .reconciles = traits.account == &owner.account()};
}

// A stream that fails keeps its blocks: its owner hears of the failure, and this caller goes on.
bool driver::await(std::span<errand::wait> waits, std::chrono::milliseconds patience) {
  for (errand::wait& each : waits) {
    each.was_polled = true;
    each.fence_failed = fails(
        [&] { work_.counted.fences += each.stream->seal_if_harmless(each.point.until) ? 1 : 0; });
    each.poll_failed = fails([&] { each.stream->poll(); });
  }
  const auto has_passed = [](const auto& each) {
    return each.stream->completed() >= each.point.until;
  };
  const auto is_fenced = [](const auto& each) { return each.stream->sealed() >= each.point.until; };
  if (std::ranges::all_of(waits, has_passed)) return true;
  if (patience.count() == 0 || !std::ranges::all_of(waits, is_fenced)) return false;
  ++work_.counted.host_waits;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (const errand::wait& each : waits)
    fails([&] { each.stream->wait_on_host_until(each.point.until, deadline); });
  return std::ranges::all_of(waits, has_passed);
}

void driver::block_host() {
  if (work_.streams.empty()) return;
  ++work_.counted.host_waits;
  // All fences first, so that none gets behind work that arrives during a wait.
  for (const errand::wait& each : work_.streams)
    work_.counted.fences += each.stream->seal_through(each.point.until) ? 1 : 0;
  for (const errand::wait& each : work_.streams) each.stream->wait_on_host(each.point.until);
}

// If a fence fails, the block stays pending until the stream's next one.
outcome driver::run(end_uses& step) {
  const bool is_in_order = source_.rules.is_in_order;
  for (const errand::wait& each : work_.streams) {
    stream_state& user = *each.stream;
    if (user.as_lane() != nullptr || (is_in_order && !user.eager())) continue;
    if (fails([&] { work_.counted.fences += user.seal_through(each.point.until) ? 1 : 0; }))
      continue;
    if (&user != step.drops_fences) continue;
    std::ranges::sort(work_.epochs);
    user.keep_only_fences(work_.epochs, each.point.until);
  }
  if (step.poisoned == nullptr) return outcome::done;
  const std::shared_ptr<void> token =
      step.poisoned->base->poison_later(step.poisoned->offset, step.poisoned->size);
  for (const errand::wait& each : work_.streams) each.stream->retain_until_done(token);
  return outcome::done;
}

outcome driver::run(steps::await_streams& step) {
  if (step.patience == steps::await_streams::for_ever) block_host();
  step.have_passed =
      step.patience == steps::await_streams::for_ever || await(work_.streams, step.patience);
  return outcome::done;
}

outcome driver::run(steps::await_work& /*step*/) {
  const bool all_is_done = device_.wait_for_all_work();
  for (errand::wait& each : work_.streams) {
    if (!all_is_done && (each.stream->takes_late_fences() || each.stream->takes_work()))
      each.point.until = each.stream->open();
  }
  block_host();
  return outcome::done;
}

outcome driver::run(steps::await_others& /*step*/) {
  for (unsigned round = 0; source_.finished == work_.finished_before; ++round) back_off(round);
  return outcome::done;
}

outcome driver::run(steps::forget_streams& /*step*/) {
  work_.trash.clear();
  return outcome::done;
}

outcome driver::run(steps::reconcile& /*step*/) {
  device_.reconcile();
  return outcome::done;
}

outcome driver::run(steps::survey& /*step*/) {
  work_.siblings = source_.traits.account->lenders().all_except(source_.self);
  for (const auto& each : work_.siblings) each->lendable_bytes();
  work_.leaving_shared_bytes = source_.shared->leaving.lendable_bytes();
  return outcome::done;
}

outcome driver::run(steps::review& step) {
  if (!device_.allows_a_release()) return outcome::refused;
  if (!source_.traits.release_waits_for_device) return outcome::done;
  // Such a driver would hold the host for as long as any stream stalls. An eager stream may not be
  // fenced now, so the open epoch of one never passes.
  const auto is_own = [&](const errand::wait& each) { return each.stream == work_.asker; };
  std::iter_swap(std::ranges::find_if(work_.streams, is_own), work_.streams.begin());
  const std::span<errand::wait> own = std::span(work_.streams).first(1);
  const std::span<errand::wait> others = std::span(work_.streams).subspan(1);
  for (errand::wait& each : others)
    each.point.until = each.stream->takes_work() ? each.stream->open() : each.stream->sealed();
  if (!await(others, fence_latency)) return outcome::refused;
  own.front().point.until = work_.asker->seal();
  step.has_waited = true;
  return done_if(await(own, step.is_stalled ? std::chrono::milliseconds(0) : policy::brief_wait));
}

outcome driver::run(steps::borrow& step) {
  lender_list& lenders =
      step.from_shared ? source_.shared->leaving : source_.traits.account->lenders();
  return done_if(lenders.borrow(source_.self, 1, step.bytes));
}

outcome driver::keep(std::unique_ptr<region> made) {
  if (made) work_.made_at = made->address();
  work_.made = std::move(made);
  return done_if(work_.made != nullptr);
}

outcome driver::run(steps::claim& step) {
  for (const errand::wait& each : step.must_wait ? work_.streams : std::span<errand::wait>()) {
    if (each.stream == work_.asker) continue;
    if (each.stream->seal_through(each.point.until)) ++work_.counted.fences;
    if (work_.asker->wait_for(*each.stream, each.point.until)) ++work_.counted.stream_waits;
  }
  return step.must_map ? keep(device_.stitch(ranges_of(work_.parts))) : outcome::done;
}

outcome driver::run(steps::add_range& step) {
  while (keep(device_.reserve(step.bytes, step.reach_bytes)) != outcome::done) {
    if (step.bytes == step.least_bytes) return outcome::refused;
    step.bytes = std::max(step.least_bytes, round_up(step.bytes / 2, source_.rules.page_bytes));
  }
  step.bytes = work_.made->reserved_bytes();
  return outcome::done;
}

outcome driver::run(steps::resize_range& step) {
  work_.trash.clear();
  if (step.memory == nullptr) return outcome::done;
  step.memory->resize(step.bytes);
  if (step.memory->reserved_bytes() < step.least_bytes && step.least_bytes < step.bytes)
    step.memory->resize(step.least_bytes);
  step.bytes = step.memory->reserved_bytes();
  return outcome::done;
}

bool driver::commit(const ticket::part& part) {
  if (!part.memory->commit(part.place.bytes, part.page_bytes)) return false;
  source_.residents->add(*part.memory, part.place.bytes);
  return true;
}

void driver::decommit(const ticket::part& part) {
  source_.residents->remove(*part.memory, part.place.bytes);
  try {
    part.memory->decommit(part.place.bytes);
  } catch (const error&) {
    source_.residents->add(*part.memory, part.place.bytes);
    throw;
  }
}

outcome driver::run(steps::commit& /*step*/) {
  while (work_.parts_done < work_.parts.size() && commit(work_.parts[work_.parts_done]))
    ++work_.parts_done;
  return done_if(work_.parts_done == work_.parts.size());
}

outcome driver::run(steps::add_segment& step) {
  ++work_.counted.memory_calls;
  const outcome got =
      keep(source_.own_segments
               ? source_.own_segments(step.shape.size)
               : device_.allocate({source_.kind, step.shape.size, step.alignment,
                                   source_.driver_allocated, source_.rules.one_block_each}));
  if (got == outcome::done) source_.residents->add(*work_.made, {0, step.shape.size});
  return got;
}

outcome driver::run(steps::move_pages& /*step*/) {
  const ticket::part& from = work_.parts.front();
  const ticket::part& to = work_.parts.back();
  source_.residents->remove(*from.memory, from.place.bytes);
  bool moved = false;
  fails(
      [&] { moved = to.memory->move_here(to.place.bytes.begin, *from.memory, from.place.bytes); });
  source_.residents->add(*(moved ? to : from).memory, (moved ? to : from).place.bytes);
  return done_if(moved);
}

outcome driver::run(steps::give_back& /*step*/) {
  block_host();
  for (ticket::view_part& each : work_.views) each.memory.reset();
  for (std::size_t& i = work_.parts_done; i < work_.parts.size(); ++i) {
    if (source_.rules.paged()) {
      decommit(work_.parts[i]);
      continue;
    }
    source_.residents->remove(*work_.parts[i].memory, work_.parts[i].place.bytes);
    work_.trash[i].reset();
    ++work_.counted.memory_calls;
  }
  return outcome::done;
}

outcome driver::run(steps::drop_views& step) {
  if (!await(work_.streams, {})) {
    if (step.policy == wait_policy::none) return outcome::refused;
    block_host();
  }
  for (ticket::view_part& each : work_.views) each.memory.reset();
  return outcome::done;
}

outcome driver::run(steps::put_to_sleep& /*step*/) {
  for (std::size_t& i = work_.views_done; i < work_.views.size(); ++i)
    work_.views[i].memory->decommit({0, work_.views[i].memory->reserved_bytes()});
  for (std::size_t& i = work_.parts_done; i < work_.parts.size(); ++i) decommit(work_.parts[i]);
  return outcome::done;
}

outcome driver::run(steps::wake_pages& /*step*/) {
  steps::commit pages;
  if (run(pages) != outcome::done) return outcome::refused;
  for (std::size_t& i = work_.views_done; i < work_.views.size(); ++i) {
    region& view = *work_.views[i].memory;
    const auto unmap = [&] { view.decommit({0, view.reserved_bytes()}); };
    try {
      if (view.borrow(ranges_of(work_.views[i].pages))) continue;
    } catch (const error&) {
      unmap();
      throw;
    }
    unmap();
    return outcome::refused;
  }
  return outcome::done;
}

}  // namespace weir::detail
