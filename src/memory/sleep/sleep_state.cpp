#include "memory/sleep/sleep_state.hpp"

#include <string>

#include "memory/pool/reclaim.hpp"

namespace weir::detail {
namespace {

/// Other threads may take the room that a wake has made, again and again.
constexpr unsigned most_tries_to_wake = 100;

saved_contents::ranges ranges_of(const pool_parts& pool) {
  saved_contents::ranges all;
  for (const offset_allocator::segment& each : pool.blocks.segments()) all.push_back(each.memory);
  return all;
}

template <class Chosen>
place_set blocks_where(const pool_parts& pool, Chosen chosen) {
  place_set places;
  pool.blocks.for_each([&](block_id id) {
    if (chosen(id)) places.add(whole_block(pool.blocks, id));
  });
  return places;
}

place_set places_freed_asleep(const pool_parts& pool, bool also_of_graphs) {
  place_set places;
  for (const allocation& each : pool.freed_asleep) {
    if (is_a_graphs(each) && !also_of_graphs) continue;
    const block_id first = each.block();
    for (const block_id id : pool.blocks_of(each, first)) places.add(whole_block(pool.blocks, id));
  }
  return places;
}

bool has_one_of(const pool_parts& pool, block_id id, std::span<const std::string> names) {
  const label* const its = pool.labels.find(id);
  return its != nullptr && is_named(**its, names);
}

void await_work(pool_parts& pool, may_unlock lock) {
  const bool all_is_done = lock.without([&] { return pool.device.wait_for_all_work(); });
  wait_list waits = pool.order.make_wait_list();
  pool.order.streams().for_each([&](stream_id id) {
    const stream_record& each = pool.order.streams()[id];
    if (each.can_reach(each.last_free)) waits.add(id, each.last_free);
    const bool takes_a_fence = each.stream->takes_late_fences() || each.stream->takes_work();
    const bool has_work = each.references != 0 || each.has_unfinished_frees();
    if (!all_is_done && has_work && takes_a_fence) waits.add(id, each.stream->open());
  });
  waits.block_host(lock);
}

void return_what_is_free(pool_parts& pool, may_unlock lock) {
  pool.order.pay_for_looking(SIZE_MAX);
  pool.order.collect(no_stream, lock);
  pool.order.peel_all();
  reclaimer(pool, lock).return_idle(SIZE_MAX);
}

void remove_pages_under(const pool_parts& pool, std::span<const run> places, place_set& from) {
  for (run each : places) {
    each.bytes = pool.source->pages()[each.segment].around(each.bytes);
    from.remove(each);
  }
}

bool has_any_of(const stitched_view& view, const place_set& pages) {
  return std::any_of(view.pages.begin(), view.pages.end(), [&](const page_run& each) {
    return pages.overlaps({no_block, each.segment, {each.begin, each.end}});
  });
}

/// False if the driver has no memory for the mappings.
bool wake_views(pool_parts& pool, may_unlock lock) {
  backing& source = *pool.source;
  for (const view_id id : source.views().ids()) {
    stitched_view& view = source.views()[id];
    if (!view.is_asleep || has_any_of(view, source.sleeping())) continue;
    std::vector<range_part> parts;
    for (const auto& [segment, begin, end] : view.pages)
      parts.push_back({pool.blocks.segments()[segment].memory, {begin, end}});
    bool mapped = false;
    const auto unmap = [&] { view.memory->decommit({0, view.bytes}); };
    source.call_driver(lock, [&] {
      try {
        mapped = view.memory->borrow(parts);
      } catch (const error&) {
        unmap();
        throw;
      }
      if (!mapped) unmap();
    });
    if (!mapped) return false;
    view.is_asleep = false;
  }
  return true;
}

/// The pages that a wake must bring back.
place_set pages_to_wake(const pool_parts& pool, std::span<const std::string> only) {
  place_set unneeded = blocks_where(pool, [&](block_id id) {
    if (only.empty()) return pool.blocks[id].shelf == shelf::idle;
    return pool.blocks[id].shelf == shelf::live && !has_one_of(pool, id, only);
  });
  for (const run& each : places_freed_asleep(pool, false).all()) unneeded.add(each);
  place_set pages = pool.source->sleeping();
  for (run each : unneeded.all()) {
    each.bytes = pool.source->pages()[each.segment].within(each.bytes);
    pages.remove(each);
  }
  return pages;
}

/// It may wait for streams, of this pool or of its siblings. Returns whether anything went back.
bool make_room_to_wake(pool_parts& pool, std::span<const std::string> only, may_unlock lock) {
  const transit::slow_call making_room(pool.under_way);
  backing& source = *pool.source;
  const std::size_t needed = pages_to_wake(pool, only).bytes();
  if (pool.mode == wakefulness::awake) {
    pool.order.collect(no_stream, lock);
    const std::size_t lacking = excess(needed, source.room());
    if (lacking == 0) return pool.stitches.give_up_views(wait_policy::any, lock);
    if (reclaimer(pool, lock).return_any(lacking) != 0) return true;
  }
  return reclaimer(pool, lock).borrow_all_that_lacks(needed);
}

/// All the work on those blocks was done before they slept. With `all`, no other block still
/// sleeps.
void finish_frees(pool_parts& pool, bool all, may_unlock lock) {
  pool.gaps->stop();
  std::erase_if(pool.freed_asleep, [&](const allocation& each) {
    if (!all && pool.sleeps(each)) return false;
    const block_id first = each.block();
    for (const block_id id : pool.blocks_of(each, first)) pool.order.free_unused(id, home_of(each));
    if (view_of(each) != no_view) pool.source->views().vacate(view_of(each));
    return true;
  });
  if (!all) return;
  std::vector<region_list> stale;
  for (run pages : pool.source->sleeping().all()) {
    pages.first = pool.blocks.segments()[pages.segment].first;
    pool.blocks.reserve(2);
    stale.push_back(
        pool.source->forget_sleeping(pool.blocks.set_aside(pages.first, pages.bytes, shelf::idle)));
  }
  pool.source->call_driver(lock, [&] { stale.clear(); });
}

}  // namespace

void sleep_state::refuse_in_capture() const {
  use_driver(pool_.device().backend());
  if (!pool_.device().capturing()) return;
  throw error("a pool of " + pool_.device().info().name +
              " cannot sleep or wake while a stream is being captured into a graph");
}

template <class Work>
void sleep_state::change(wakefulness during, Work work) {
  if (!watch_) watch_ = std::make_shared<pool_observer>();
  pool_.with_parts([&](pool_parts& pool, may_unlock lock) {
    mode_after_ = pool.mode;
    pool.observers.remove(*watch_);
    pool.observers.add(watch_);
    pool.mode = during == wakefulness::changing ? wakefulness::closing : during;
    pool.under_way.await_slow_calls(lock);
    pool.mode = during;
    const auto end = [&] {
      pool.mode = mode_after_;
      if (blank_.bytes() == 0) pool.observers.remove(*watch_);
    };
    try {
      work(pool, lock);
    } catch (...) {
      end();
      throw;
    }
    end();
  });
}

bool sleep_state::is_asleep() const {
  return pool_.with_parts(
      [](pool_parts& pool, may_unlock) { return pool.mode == wakefulness::asleep; });
}

void sleep_state::put_guards_back() {
  if (pool_.checks() != nullptr && !is_asleep()) pool_.checks()->after_wake();
}

void sleep_state::admit_sleep() const {
  if (!pool_.with_parts(
          [](pool_parts& pool, may_unlock) { return pool.source->rules().paged(); })) {
    throw invalid_argument("this pool of " + pool_.device().info().name +
                           " cannot sleep: its memory is in segments of the driver's, whose " +
                           "addresses would go back with them. Device memory in pages can");
  }
  refuse_in_capture();
}

void sleep_state::await_queued_work() {
  pool_.with_parts([](pool_parts& pool, may_unlock lock) { await_work(pool, lock); });
}

void sleep_state::sleep(const sleep_options& options, const std::function<pool_state&()>& host) {
  const std::lock_guard turn(one_call_);
  try {
    if (pool_.checks() != nullptr) pool_.checks()->before_sleep();
    fall_asleep(options, host);
  } catch (const std::exception&) {
    put_guards_back();
    throw;
  }
}

void sleep_state::fall_asleep(const sleep_options& options,
                              const std::function<pool_state&()>& host) {
  std::size_t lacking = 0;
  change(wakefulness::asleep, [&](pool_parts& pool, may_unlock lock) {
    await_work(pool, lock);
    if (mode_after_ == wakefulness::awake) return_what_is_free(pool, lock);
    place_set kept = blocks_where(pool, [&](block_id id) {
      return pool.blocks[id].shelf == shelf::live &&
             options.keep_contents != has_one_of(pool, id, options.except_labels);
    });
    kept.remove(places_freed_asleep(pool, true));
    kept.remove(blank_);
    place_set pages = blocks_where(pool, [&](block_id id) { return pool.blocks[id].has_memory(); });
    pages.remove(pool.source->sleeping());
    for (const auto& each : pool.kept_awake) {
      const auto places = each.lock();
      if (!places) continue;
      remove_pages_under(pool, *places, pages);
      remove_pages_under(pool, *places, kept);
    }
    if (pool.device.backend() == backend_kind::cpu) {
      remove_pages_under(pool, kept.all(), pages);  // what is kept is on the host already
    } else if (kept.bytes() != 0) {
      lock.without([&, in = ranges_of(pool)] {
        saved_.keep_only(blank_);
        lacking = saved_.save(kept, in, host());
        if (lacking != 0) host().trim();
      });
    }
    if (lacking != 0) return;
    mode_after_ = wakefulness::asleep;
    region_list unused = pool.source->views().take_oldest(pool.source->views().clock(), {});
    pool.source->call_driver(lock, [&] { unused.clear(); });
    take_pages(pool, pages, lock);
  });
  if (lacking == 0) return;
  throw pool_.shortage(lacking, nullptr,
                       "the host has no room for that much of the contents, so the pool stays as "
                       "it was; drop some of them, or raise host_limit_bytes");
}

void sleep_state::take_pages(pool_parts& pool, const place_set& pages, may_unlock lock) {
  backing& source = *pool.source;
  for (const view_id id : source.views().ids()) {
    stitched_view& view = source.views()[id];
    if (view.is_asleep || !has_any_of(view, pages)) continue;
    source.call_driver(lock, [&] { view.memory->decommit({0, view.bytes}); });
    view.is_asleep = true;
  }
  for (const run& each : pages.all()) {
    source.put_to_sleep(each, lock);
    blank_.add(each);
  }
}

void sleep_state::wake(const wake_options& options) {
  const std::lock_guard turn(one_call_);
  if (blank_.bytes() == 0 && !is_asleep()) return;
  refuse_in_capture();
  pool_.device().reconcile();
  const auto make_room = [&](pool_parts& pool, may_unlock lock) {
    return make_room_to_wake(pool, options.only_labels, lock);
  };
  for (unsigned tries = 1;; ++tries) {
    const std::size_t refused = try_to_wake(options);
    if (refused == 0) break;
    if (tries < most_tries_to_wake && pool_.with_parts(make_room)) continue;
    throw pool_.shortage(refused, nullptr,
                         "that much is needed to wake the pool, which has lost nothing; make room "
                         "on the device, or free some buffers, and wake it again");
  }
  saved_.keep_only(blank_);
  put_guards_back();
}

std::size_t sleep_state::try_to_wake(const wake_options& options) {
  std::size_t refused = 0;
  const wakefulness during = is_asleep() ? wakefulness::asleep : wakefulness::changing;
  change(during, [&](pool_parts& pool, may_unlock lock) {
    const wakefulness before = mode_after_;
    const place_set pages = pages_to_wake(pool, options.only_labels);
    const auto go_back = [&] {
      place_set woken = pages;
      woken.remove(pool.source->sleeping());
      mode_after_ = wakefulness::asleep;  // unless this works
      take_pages(pool, woken, lock);
      mode_after_ = before;
    };
    try {
      if (put_pages_back(pool, pages, lock)) {
        restore(pool, lock);
      } else {
        refused = std::max<std::size_t>(pages.bytes(), 1);
      }
    } catch (...) {
      go_back();
      throw;
    }
    if (refused != 0) return go_back();
    finish_frees(pool, options.only_labels.empty(), lock);
    blank_ = pool.source->sleeping();
    mode_after_ = wakefulness::awake;
  });
  return refused;
}

bool sleep_state::put_pages_back(pool_parts& pool, const place_set& pages, may_unlock lock) {
  backing& source = *pool.source;
  if (pages.bytes() > source.room()) return false;
  for (const run& each : pages.all()) {
    if (source.wake(each, lock) != growth::done) return false;
  }
  return wake_views(pool, lock);
}

void sleep_state::restore(pool_parts& pool, may_unlock lock) {
  place_set live =
      blocks_where(pool, [&](block_id id) { return pool.blocks[id].shelf == shelf::live; });
  live.remove(places_freed_asleep(pool, true));
  place_set places;
  for (const run& each : blank_.all()) {
    for (const run& part : live.within(each)) places.add(part);
  }
  places.remove(pool.source->sleeping());
  lock.without([&, in = ranges_of(pool)] {
    saved_.restore(places, in);
    if (!pool.source->traits().poisoned) return;
    for (const run& each : places.all())
      in[each.segment]->unpoison(each.bytes.begin, each.bytes.size());
  });
}

}  // namespace weir::detail
