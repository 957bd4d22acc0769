#include "memory/pool/wait_list.hpp"

#include <algorithm>

#include <weir/error.hpp>

namespace weir::detail {
namespace {

template <class Call>
bool fails(Call call) try {
  call();
  return false;
} catch (const error&) {
  return true;
}

}  // namespace

wait_list::~wait_list() {
  for (const wait& each : waits_) --streams_[each.id].references;
  waits_.clear();
  if (waits_.capacity() > spare_.capacity()) spare_ = std::move(waits_);
}

void wait_list::add(stream_id id, epoch until) {
  stream_record& record = streams_[id];
  if (record.stream->completed() >= until) return;
  const auto known =
      std::find_if(waits_.begin(), waits_.end(), [&](const wait& each) { return each.id == id; });
  if (known != waits_.end()) {
    known->until = std::max(known->until, until);
    return;
  }
  waits_.push_back({id, record.stream.get(), until});
  ++record.references;
}

void wait_list::poll(may_unlock lock) {
  if (empty()) return;
  std::size_t fences = 0;
  lock.without([&] {
    for (wait& each : waits_) {
      each.fence_failed = fails([&] {
        if (each.stream->seal_if_harmless(each.until)) ++fences;
      });
      each.poll_failed = fails([&] { each.stream->poll(); });
    }
  });
  stats_.fences += fences;
  for (const wait& each : waits_) {
    streams_[each.id].refused_a_fence = each.fence_failed;
    streams_[each.id].refused_a_poll = each.poll_failed;
  }
}

void wait_list::enqueue_on(stream_state& waiter, may_unlock lock) {
  std::size_t fences = 0;
  std::size_t added = 0;
  lock.without([&] {
    for (const wait& each : waits_) {
      if (each.stream == &waiter) continue;
      if (each.stream->seal_through(each.until)) ++fences;
      if (waiter.wait_for(*each.stream, each.until)) ++added;
    }
  });
  stats_.fences += fences;
  stats_.stream_waits += added;
}

void wait_list::block_host(may_unlock lock) {
  if (empty()) return;
  ++stats_.host_waits;
  std::size_t fences = 0;
  lock.without([&] {
    // All fences first, so that none gets behind work that arrives during a wait.
    for (const wait& each : waits_) fences += each.stream->seal_through(each.until) ? 1 : 0;
    for (const wait& each : waits_) each.stream->wait_on_host(each.until);
  });
  stats_.fences += fences;
}

bool wait_list::block_host_for(std::chrono::milliseconds longest, may_unlock lock) {
  const auto has_passed = [](const wait& each) { return each.stream->completed() >= each.until; };
  const auto is_fenced = [](const wait& each) { return each.stream->sealed() >= each.until; };
  poll(lock);
  if (std::all_of(waits_.begin(), waits_.end(), has_passed)) return true;
  if (longest.count() == 0 || !std::all_of(waits_.begin(), waits_.end(), is_fenced)) return false;
  ++stats_.host_waits;
  const auto deadline = std::chrono::steady_clock::now() + longest;
  lock.without([&] {
    for (const wait& each : waits_)
      fails([&] { each.stream->wait_on_host_until(each.until, deadline); });
  });
  return std::all_of(waits_.begin(), waits_.end(), has_passed);
}

}  // namespace weir::detail
