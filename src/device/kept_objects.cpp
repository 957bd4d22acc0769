#include "device/kept_objects.hpp"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "device/attempts.hpp"
#include "device/stream_state.hpp"
#include "os/process_exit.hpp"
#include "os/service_thread.hpp"

namespace weir::detail {
namespace {

/// How long even an idle stream may take to pass a new fence.
constexpr std::chrono::milliseconds time_to_pass_a_fence{2};

}  // namespace

kept_objects::~kept_objects() {
  // The stream may use them for ever, as far as anyone can tell.
  for (auto& [last_use, object] : entries_) keep_until_exit(std::move(object));
}

bool kept_objects::can_pass(epoch last_use) const {
  return user_.sealed() >= last_use || user_.fences_order_others() || user_.takes_late_fences();
}

void kept_objects::add(epoch last_use, const std::shared_ptr<void>& object) noexcept {
  bool is_settled = false;
  try_a_few_times([&] {
    user_.seal_if_harmless(last_use);
    if (user_.sealed() >= last_use) {
      is_settled = user_.retain_until_done(object);
      if (is_settled) return;
      user_.wait_on_host_until(last_use, std::chrono::steady_clock::now() + time_to_pass_a_fence);
    }
    is_settled = user_.completed() >= last_use;
  });
  if (is_settled) return;
  try {
    const std::lock_guard lock(entries_lock_);
    entries_.emplace_back(last_use, object);
    any_ = true;
  } catch (const std::bad_alloc&) {
    return keep_until_exit(object);
  }
  if (can_pass(last_use)) try_a_few_times([&] { have_watched(); });
}

void kept_objects::have_watched() {
  const std::lock_guard lock(entries_lock_);
  if (watched_in_ == process_generation()) return;
  service_thread::for_releases().add([stream = user_.shared_from_this()] {
    kept_objects& its = stream->kept();
    bool has_looked = false;
    try_a_few_times([&] { has_looked = !stream->device().is_gone() && (its.look(), true); });
    const std::lock_guard its_lock(its.entries_lock_);
    const auto can_pass = [&](const entry& each) { return its.can_pass(each.first); };
    if (!has_looked || std::ranges::none_of(its.entries_, can_pass)) its.watched_in_ = 0;
    return its.watched_in_ != 0;
  });
  watched_in_ = process_generation();
}

void kept_objects::note_closed() noexcept {
  std::unique_lock lock(entries_lock_);
  std::vector<entry> all = std::exchange(entries_, {});
  lock.unlock();
  for (auto& [last_use, object] : all)
    user_.device().is_gone() ? keep_until_exit(std::move(object)) : add(last_use, object);
}

void kept_objects::look() {
  if (user_.device().capturing()) return;
  std::unique_lock lock(entries_lock_);
  epoch newest = 0;
  for (const entry& each : entries_) newest = std::max(newest, each.first);
  lock.unlock();
  user_.seal_if_harmless(newest);  // a capture may have been in the way
  user_.poll();
  let_go_of_finished();
}

void kept_objects::let_go_of_some() noexcept {
  if (user_.device().capturing()) return;
  const std::lock_guard lock(letting_go_);
  while (take_finished()) {
  }
}

std::shared_ptr<void> kept_objects::take_finished() {
  const std::lock_guard lock(entries_lock_);
  const auto found = std::ranges::find_if(
      entries_, [&](const entry& each) { return each.first <= user_.completed(); });
  any_ = !entries_.empty();
  if (found == entries_.end()) return nullptr;
  std::shared_ptr<void> finished = std::move(found->second);
  entries_.erase(found);
  return finished;
}

}  // namespace weir::detail
