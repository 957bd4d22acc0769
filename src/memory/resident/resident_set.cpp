#include "memory/resident/resident_set.hpp"

#include <algorithm>
#include <system_error>
#include <thread>
#include <vector>

#include "core/log.hpp"
#include "core/nested_error.hpp"
#include "device/access.hpp"
#include "os/detached.hpp"
#include "os/host_pages.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

/// The pool may have to wait for one such piece before it gives memory back.
constexpr std::size_t piece_bytes = 16 * mib;

}  // namespace

resident_set::resident_set(device_state& device, const keep_limits& limits)
    : device_(device), limits_(limits) {
  if (limits.bytes != 0 && limits.idle_time.count() <= 0) {
    throw invalid_argument("memory cannot be kept for an idle time of 0 or less");
  }
}

void resident_set::add(const region& base, extent part) {
  const guard lock(mutex_);
  if (base.paging() == nullptr) {
    hidden_bytes_ += part.size();
    return;
  }
  try {
    held_.emplace(position{base.paging(), part.begin}, stretch{part.end});
    may_keep_more_ = true;
    if (limits_.bytes != 0) wake();
  } catch (const std::exception&) {
    // The memory works without.
  }
}

void resident_set::remove(const region& base, extent part) {
  guard lock(mutex_);
  pager* const pages = base.paging();
  if (pages == nullptr) {
    hidden_bytes_ -= part.size();
    return;
  }
  ++removers_;
  changed_.wait(lock, [&] {
    return !in_hand_ || in_hand_->first != pages || in_hand_->second.end <= part.begin ||
           in_hand_->second.begin >= part.end;
  });
  --removers_;
  changed_.notify_all();
  split_at({pages, part.begin});
  split_at({pages, part.end});
  const auto first = held_.lower_bound({pages, part.begin});
  const auto last = held_.lower_bound({pages, part.end});
  std::for_each(first, last, [&](auto& each) { let_go(each); });
  held_.erase(first, last);
  may_keep_more_ = true;
}

void resident_set::close() noexcept {
  guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  if (process_is_exiting()) return;
  changed_.wait(lock, [&] { return !in_hand_; });
  for (auto& each : held_) let_go(each);
  held_.clear();
}

void resident_set::report_use() {
  const guard lock(mutex_);
  wants_use_ = false;
  try {
    if (!last_use_) wake();
  } catch (const error& failure) {
    refusal_ = failure.what();
  }
}

event resident_set::prepare() {
  use_driver(device_.backend());
  const guard lock(mutex_);
  wake();
  wants_use_ = false;
  may_keep_more_ = true;
  refused_ = false;
  return access::event_at(shared_from_this(), ++asked_);
}

residency_stats resident_set::stats() {
  const guard lock(mutex_);
  residency_stats now{std::nullopt, kept_bytes_, refusal_};
  if (hidden_bytes_ != 0) return now;
  now.resident_bytes = 0;
  for (const auto& [at, each] : held_) {
    *now.resident_bytes += at.first->resident_bytes({at.second, each.end});
  }
  return now;
}

void resident_set::skip(clock::duration time) {
  guard lock(mutex_);
  skipped_ += time;
  wake();
  changed_.wait(lock, [&] { return !woken_ && !in_round_; });
}

void resident_set::wait_on_host(epoch point) {
  guard lock(mutex_);
  changed_.wait(lock, [&] { return has_passed(point); });
}

void resident_set::repair_after_fork() {
  std::construct_at(&changed_);  // the old one counts waiters that are gone
  limits_.bytes = kept_bytes_ = removers_ = 0;
  for (auto& each : held_) each.second.kept = false;
  in_hand_.reset();
  last_use_.reset();
  prepared_ = asked_;
  wants_use_ = started_ = woken_ = in_round_ = false;
}

void resident_set::wake() {
  try {
    if (!started_) run_detached([self = shared_from_this()] { self->serve(); });
  } catch (const std::system_error&) {
    throw_nested_error("cannot start a thread to make memory resident");
  }
  started_ = woken_ = true;
  changed_.notify_all();
}

void resident_set::serve() {
  guard lock(mutex_);
  const auto called = [&] { return woken_ || closed_; };
  while (!closed_) {
    woken_ = false;
    in_round_ = true;
    const epoch asked = asked_;
    if (!process_is_exiting()) do_round(lock);
    prepared_ = asked;
    in_round_ = false;
    changed_.notify_all();
    if (last_use_ && !process_is_exiting()) {
      changed_.wait_until(lock, next_round_ - skipped_, called);
    } else {
      changed_.wait(lock, called);
    }
  }
  prepared_ = asked_;
  changed_.notify_all();
}

void resident_set::do_round(guard& lock) {
  const bool preparing = prepared_ < asked_;
  const std::string earlier = refusal_;
  const auto noting_refusal = [&](auto step) {
    try {
      if (!closed_) step();
    } catch (const std::exception& failure) {
      refusal_ = failure.what();
    }
  };
  if (limits_.bytes != 0) noting_refusal([&] { renew_or_expire(); });
  if (last_use_ && !refused_) noting_refusal([&] { keep_more(lock); });
  if (preparing) noting_refusal([&] { make_resident(lock); });
  if (refusal_ == earlier || closed_) return;
  std::string line = "memory on " + device_.info().name + " may be paged out: " + refusal_;
  lock.unlock();
  log(log_level::warning, [&] { return line; });
  lock.lock();
}

void resident_set::renew_or_expire() {
  const auto now = clock::now() + skipped_;
  // Uses since the one that was reported went unseen, so the last may have been just now.
  if (!wants_use_.exchange(true)) {
    may_keep_more_ |= !last_use_;
    last_use_ = now;
    work_at_expiry_.reset();
  }
  if (!last_use_) return;

  using std::chrono::milliseconds;
  const auto left = limits_.idle_time - std::chrono::floor<milliseconds>(now - *last_use_);
  if (left <= milliseconds(0)) {
    if (!work_at_expiry_) work_at_expiry_ = device_.queued_work();
    if (work_at_expiry_->expired()) {
      for (auto& each : held_) let_go(each);
      last_use_.reset();
      refused_ = false;
      return;
    }
  }
  if (now < next_round_) return;
  next_round_ = now + (left > milliseconds(0) ? std::min(left, renewal) : renewal);
  std::vector<pager*> kept;
  for (const auto& [at, each] : held_) {
    if (each.kept && !at.first->divisible()) kept.push_back(at.first);
  }
  if (!kept.empty()) device_.renew(kept);
}

/// Calls `work(pager, part)`, unlocked, on what is not kept, as far as `most_bytes()` allows each
/// time. It returns whether the part is kept now.
template <class Choose, class Work>
void resident_set::in_pieces(guard& lock, Choose most_bytes, Work work) {
  for (auto next = held_.begin(); next != held_.end();) {
    const auto [pages, begin] = next->first;
    extent part{begin, next->second.end};
    if (const std::size_t most = std::min(most_bytes(), piece_bytes);
        pages->divisible() && part.size() > most) {
      part.end = begin + round_down(most, host_page_bytes());
    }
    if (next->second.kept || part.size() == 0 || part.size() > most_bytes()) {
      ++next;
      continue;
    }
    split_at({pages, part.end});
    in_hand_.emplace(pages, part);
    const auto hand_back = [&] {
      lock.lock();
      in_hand_.reset();
      changed_.notify_all();
    };
    lock.unlock();
    bool kept = false;
    try {
      kept = work(*pages, part);
    } catch (...) {
      hand_back();
      throw;
    }
    hand_back();
    next->second.kept = kept;
    if (kept) kept_bytes_ += part.size();
    changed_.wait(lock, [&] { return removers_ == 0; });
    if (closed_ || process_is_exiting()) return;
    next = held_.lower_bound({pages, part.end});
  }
}

void resident_set::keep_more(guard& lock) {
  if (!std::exchange(may_keep_more_, false)) return;
  refused_ = true;
  in_pieces(
      lock, [&] { return limits_.bytes - kept_bytes_; },
      [](pager& pages, extent part) { return pages.keep(part), true; });
  refused_ = false;
}

void resident_set::make_resident(guard& lock) {
  in_pieces(
      lock, [] { return SIZE_MAX; },
      [](pager& pages, extent part) { return pages.make_resident(part), false; });
}

void resident_set::split_at(position place) {
  const auto after = held_.lower_bound(place);
  if (after == held_.begin()) return;
  auto& [start, around] = *std::prev(after);
  if (start.first != place.first || around.end <= place.second) return;
  held_.emplace_hint(after, place, around);
  around.end = place.second;
}

void resident_set::let_go(stretches::value_type& each) noexcept {
  if (!std::exchange(each.second.kept, false)) return;
  const extent part{each.first.second, each.second.end};
  each.first.first->let_go(part);
  kept_bytes_ -= part.size();
}

}  // namespace weir::detail
