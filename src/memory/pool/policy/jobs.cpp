// What a pool tries, and in which order.
//
// To add a step:
//
// 1. Give it a struct in core/steps.hpp, and add that to `any_step`.
// 2. If it sets anything aside, give it a `begin` and a `finish` in `book`, and name it in
//    `holds_memory`. A request that would fail then waits for it.
// 3. Give it a `driver::run` if it calls the driver.
// 4. Write a rule that proposes it, and put that into a job here. If the rule must not fire twice,
//    remember the step in plan.cpp.
// 5. Add what it must keep true to core/audit.cpp, and have the simulation reach it.

#include <array>

#include "memory/pool/policy/rules.hpp"

namespace weir::detail::policy {
namespace {

proposal done(const inquiry& /*q*/) {
  return plan{std::nullopt, then::stop};
}

proposal poll_all(const inquiry& q) {
  list_frees(q, no_stream);
  return plan{steps::await_streams{}, then::next_rule};
}

proposal collect_the_finished(const inquiry& /*q*/) {
  return plan{steps::await_streams{}, then::stop};
}

proposal poll_all_thoroughly(const inquiry& q) {
  list_frees(q, no_stream);
  return plan{steps::await_streams{.looks_at_each = true}, then::next_rule};
}

proposal poll_before_making_room(const inquiry& q) {
  return q.is_beside_a_capture() ? std::nullopt : poll_all(q);
}

proposal take_ready_after_the_survey(const inquiry& q) {
  return q.tried.has_surveyed ? take_ready(q) : std::nullopt;
}

proposal keep_the_rest(const inquiry& q) {
  return q.tried.gives_back_surplus ? proposal(plan{steps::adopt_idle{}}) : std::nullopt;
}

/// What another thread has set aside may be just what is missing.
proposal await_others(const inquiry& q) {
  return q.pool.tickets != 0 ? proposal(plan{steps::await_others{}}) : std::nullopt;
}

proposal await_others_once_more(const inquiry& q) {
  return q.pool.tickets != 0 ? proposal(plan{steps::await_others{}, then::same_rule})
                             : std::nullopt;
}

proposal await_reachable_frees(const inquiry& q) {
  list_frees(q, no_stream);
  q.out.waits.drop_if([&](const mark& each) { return !q.pool.streams.can_reach(each); });
  return plan{steps::await_streams{.patience = steps::await_streams::for_ever}, then::next_rule};
}

proposal poll_closed_streams(const inquiry& q) {
  bool any = false;
  q.pool.streams.for_each([&](stream_id id) {
    if (!q.pool.streams[id].seen.is_closed) return;
    any = true;
    q.pool.streams.add_unless_passed(q.pool.streams.last_free(id), q.out.waits);
  });
  return any ? proposal(plan{steps::await_streams{}, then::next_rule}) : std::nullopt;
}

proposal forget_finished_streams(const inquiry& /*q*/) {
  return plan{steps::forget_streams{}, then::next_rule};
}

proposal widen_view(const inquiry& q) {
  return q.out.in_view.empty() ? std::nullopt : proposal(plan{steps::widen_view{}});
}

/// A look at a thousand streams takes longer than growth, which is better until it adds a quarter.
proposal widen_view_or_grow(const inquiry& q) {
  return q.pool.held_bytes() < q.pool.stats.peak_live_bytes / 4 * 5 ? std::nullopt : widen_view(q);
}

proposal peel_all(const inquiry& /*q*/) {
  return plan{steps::peel{}, then::next_rule};
}

proposal return_all_idle(const inquiry& q) {
  return return_idle(q, SIZE_MAX, then::next_rule);
}

proposal drop_retired_views(const inquiry& q) {
  if (q.tried.has_dropped_views) return std::nullopt;
  return shed_views(q, {SIZE_MAX, SIZE_MAX, SIZE_MAX}, wait_policy::none, then::next_rule);
}

proposal drop_all_views(const inquiry& q) {
  if (q.tried.has_waited_for_views) return std::nullopt;
  return shed_views(q, {}, wait_policy::any, then::next_rule);
}

proposal survey_with_others(const inquiry& /*q*/) {
  return plan{steps::survey{true}, then::next_rule};
}

proposal survey_alone(const inquiry& q) {
  return q.tried.given_bytes >= q.want.size ? done(q) : plan{steps::survey{}, then::next_rule};
}

proposal return_the_loan(const inquiry& q) {
  if (proposal found = return_any(q, q.want.size - q.tried.given_bytes)) return found;
  return q.tried.given_bytes == 0 ? await_others(q) : std::nullopt;
}

proposal promise_if_there_is_room(const inquiry& q) {
  if (q.want.size > q.pool.room()) return std::nullopt;
  return plan{steps::promise{}, then::stop};
}

proposal make_room_to_promise(const inquiry& q) {
  if (!q.tried.has_surveyed || q.want.size > q.pool.gaps.map().room()) return std::nullopt;
  if (proposal found = promise_if_there_is_room(q)) return found;
  return make_room(q, q.want.size);
}

proposal await_all_work(const inquiry& q) {
  const stream_table& streams = q.pool.streams;
  streams.for_each([&](stream_id id) {
    const mark last = streams.last_free(id);
    if (!streams[id].is_lane && (streams[id].references != 0 || !streams.has_passed(last)))
      q.out.waits.add(streams.can_reach(last) ? last : streams.mark_at(id, 0));
  });
  return plan{steps::await_work{}, then::next_rule};
}

// clang-format off
constexpr std::array to_allocate = std::to_array<rule>({
    replace_cut_page, take_what_was_found, drop_views_after_a_refusal,
    reuse_in_graph, poll_for_graph, extend_in_graph,
    // A stream may stall on another one, and the pool cannot know. So these add no dependency.
    take_ready, take_what_was_found, take_behind_programs_waits,
    poll_others, take_ready, take_what_was_found, join_neighbours, widen_view_or_grow,
    wait_for_backlog,
    stitch_in_place_of_growth, move_pages, return_scraps, take_from_the_reserve, trade_pages,
    reconcile,
    review_segments, return_surplus, await_own_surplus, return_surplus, keep_the_rest,
    grow_below_the_limit,
    // The request would fail without these.
    widen_view, take_behind_waits, stitch_behind_waits,
    poll_before_making_room, survey_for_the_request, take_ready_after_the_survey, take_what_was_found,
    make_room_in_its_zone, stitch_in_any_zone, make_room_for_the_block,
    await_others, wait_for_views_after_a_refusal});

constexpr std::array to_allocate_as_planned = std::to_array<rule>({
    take_what_was_found, drop_views_after_a_refusal,
    poll_before_making_room, survey_for_the_request, place_as_planned,
    await_others, wait_for_views_after_a_refusal});

constexpr std::array to_promise = std::to_array<rule>({
    reconcile, promise_if_there_is_room,
    poll_before_making_room, survey_for_the_request, make_room_to_promise,
    await_others});

constexpr std::array to_wake = std::to_array<rule>({
    poll_all_thoroughly, reconcile, wait_for_views_after_a_refusal, wake_pages,
    survey_with_others, make_room_to_wake,
    await_others});

constexpr std::array to_trim = std::to_array<rule>({
    poll_all_thoroughly, forget_finished_streams,
    peel_all, return_all_idle, drop_retired_views, return_addresses, done});

constexpr std::array to_come_to_rest = std::to_array<rule>({
    await_others, await_all_work,
    poll_all_thoroughly, peel_all, return_all_idle, drop_all_views,
    await_others, done});

constexpr std::array to_pause = std::to_array<rule>({
    await_others, await_all_work, poll_all_thoroughly, await_others_once_more, done});
// clang-format on

constexpr std::array<rule, 2> to_collect{poll_all, done};
constexpr std::array<rule, 1> to_take_stock{collect_the_finished};
constexpr std::array<rule, 2> to_await_frees{await_reachable_frees, done};
constexpr std::array<rule, 3> to_forget{poll_closed_streams, forget_finished_streams, done};
constexpr std::array<rule, 3> to_survey{poll_all, survey_with_others, done};
constexpr std::array<rule, 2> to_lend{survey_alone, return_the_loan};
constexpr std::array<rule, 2> to_drop_views{drop_all_views, done};
constexpr std::array<rule, 2> to_await_work{await_all_work, done};

}  // namespace

const job allocate{.rules = to_allocate, .sees_some_at_first = true};
const job allocate_as_planned{to_allocate_as_planned};
const job collect{.rules = to_collect, .runs_asleep = true};
const job take_stock{to_take_stock};
const job await_frees{.rules = to_await_frees, .runs_asleep = true};
const job forget_streams{.rules = to_forget, .runs_asleep = true, .sees_all_streams = true};
const job trim{.rules = to_trim, .sees_all_streams = true};
const job survey{to_survey};
const job lend{.rules = to_lend, .runs_asleep = true};
const job promise{to_promise};
const job drop_views{to_drop_views};
const job await_work{.rules = to_await_work, .runs_asleep = true};
const job come_to_rest{.rules = to_come_to_rest, .runs_asleep = true};
const job pause{to_pause};
const job wake{.rules = to_wake, .runs_asleep = true};

}  // namespace weir::detail::policy
