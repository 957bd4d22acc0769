#include "backends/sim/driver.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>

#include <weir/error.hpp>

#include "backends/sim/graph.hpp"

namespace weir::detail {
namespace {

constexpr std::size_t faults_kept = 100;

std::uint64_t tick_of(const sim_fence& fence) {
  return fence.clock[fence.queue->actor];
}

}  // namespace

std::unique_lock<fork_safe<std::mutex>> sim_driver::enter() {
  give_way();
  return std::unique_lock(mutex_);
}

void sim_driver::count(sim_call kind) {
  if (shut_down_) {
    std::fputs("sim: a driver call came after the driver had shut down\n", stderr);
    std::abort();
  }
  if (on_each_call_) on_each_call_();
  ++calls_.at(static_cast<std::size_t>(kind));
}

bool sim_driver::passes(sim_call kind) {
  count(kind);
  if (!calls_before_failure_ || (*calls_before_failure_)-- != 0) return true;
  calls_before_failure_.reset();
  return false;
}

void sim_driver::must_pass(sim_call kind) {
  if (!passes(kind)) throw error("sim: a driver call failed, as it was asked to");
}

void sim_driver::note(sim_history::fault fault) {
  if (fault && faults_.size() < faults_kept) faults_.push_back(std::move(*fault));
}

void sim_driver::take_in_news() {
  if (!news->any) return;
  const std::lock_guard lock(news->lock);
  host_clock_.join(news->clock);
  news->any = false;
}

sim_moment sim_driver::host_step() {
  take_in_news();
  host_clock_.tick(0);
  return {0, host_clock_};
}

std::shared_ptr<sim_queue> sim_driver::new_queue() {
  // A queue that the host has seen to its end hands on its place in the clocks, which would
  // otherwise grow for ever: whatever the new one does comes after that end.
  const auto is_over = [&](const auto& each) {
    return each.use_count() == 1 && each->commands.empty() &&
           host_clock_[each->actor] == each->done;
  };
  auto made = std::find_if(running_.begin(), running_.end(), is_over);
  if (made == running_.end()) {
    made = running_.insert(made, std::make_shared<sim_queue>());
    (*made)->actor = running_.size();
  }
  (*made)->clock = host_clock_;
  return *made;
}

sim::queue_handle sim_driver::create_queue() {
  const std::lock_guard lock(mutex_);
  must_pass(sim_call::create_queue);
  auto slot = std::find(by_handle_.begin(), by_handle_.end(), nullptr);
  if (slot == by_handle_.end()) slot = by_handle_.emplace(slot);
  *slot = new_queue();
  return static_cast<sim::queue_handle>(slot - by_handle_.begin());
}

void sim_driver::destroy_queue(sim::queue_handle handle) {
  find_queue(handle);
  const std::lock_guard lock(mutex_);
  count(sim_call::release);
  by_handle_[static_cast<std::size_t>(handle)] = nullptr;
}

std::shared_ptr<sim_queue> sim_driver::find_queue(sim::queue_handle handle) {
  const std::lock_guard lock(mutex_);
  const auto index = static_cast<std::size_t>(handle);
  if (index < by_handle_.size() && by_handle_[index]) return by_handle_[index];
  throw invalid_argument("sim has no queue " + std::to_string(index));
}

void sim_driver::prepare(sim::queue_handle handle, sim_queue& queue, sim_call kind) {
  must_pass(kind);
  if (by_handle_[static_cast<std::size_t>(handle)].get() != &queue) {
    const std::string what =
        "a call on stream " + std::to_string(queue.actor) + ", which is destroyed";
    note(what);
    throw error("sim: " + what);
  }
  take_in_news();
  queue.clock.join(host_clock_);
}

void sim_driver::push(sim_queue& queue, sim_effect effect, std::optional<sim_fence> waits_for) {
  queue.clock.tick(queue.actor);
  queue.commands.push_back({queue.clock, std::move(effect), std::move(waits_for)});
}

void sim_driver::enqueue(sim::queue_handle handle, sim_queue& queue, sim_effect effect) {
  const auto lock = enter();
  prepare(handle, queue, sim_call::enqueue);
  push(queue, std::move(effect), std::nullopt);
}

void sim_driver::enqueue_wait(sim::queue_handle handle, sim_queue& queue, const sim_fence& fence) {
  const auto lock = enter();
  prepare(handle, queue, sim_call::stream_wait);
  queue.clock.join(fence.clock);
  push(queue, nullptr, fence);
}

sim_fence sim_driver::enqueue_fence(sim::queue_handle handle, sim_queue& queue) {
  const auto lock = enter();
  prepare(handle, queue, sim_call::fence);
  return {by_handle_[static_cast<std::size_t>(handle)], queue.clock};
}

// Each branch but the first runs on a queue of its own, and the launch ends when they all have.
void sim_driver::enqueue_graph(sim::queue_handle handle, sim_queue& queue,
                               const std::shared_ptr<sim_graph>& graph) {
  const auto lock = enter();
  prepare(handle, queue, sim_call::enqueue);
  std::vector branches{by_handle_[static_cast<std::size_t>(handle)]};
  while (branches.size() < graph->branches) branches.push_back(new_queue());
  const auto wait = [](sim_queue& waiter, const sim_fence& fence) {
    waiter.clock.join(fence.clock);
    push(waiter, nullptr, fence);
  };
  const std::uint64_t launched_at = ++time;
  std::map<std::size_t, sim_fence> marks;
  for (std::size_t i = 0; i < graph->steps.size(); ++i) {
    const sim_graph::step& next = graph->steps[i];
    sim_queue& on = *branches[next.branch];
    if (next.what == sim_graph::step::mark) marks[i] = {branches[next.branch], on.clock};
    if (next.what == sim_graph::step::wait) wait(on, marks.at(next.waits_for));
    if (next.what != sim_graph::step::work) continue;
    const sim_replay replay{next.captured_at, launched_at, graph->memory};
    const auto effect = [graph, &next, replay](const sim_moment& now) {
      graph->finished.join(now.clock);
      return next.effect({now.actor, now.clock, &replay});
    };
    push(on, effect, std::nullopt);
  }
  for (std::size_t i = 1; i < branches.size(); ++i) wait(queue, {branches[i], branches[i]->clock});
}

void sim_driver::host_waits_for_all() {
  const auto lock = enter();
  must_pass(sim_call::host_wait);
  for (const auto& each : running_) {
    run_through(*each, each->clock[each->actor]);
    host_clock_.join(each->clock);
  }
}

bool sim_driver::is_passed(const sim_fence& fence) {
  const auto lock = enter();
  must_pass(sim_call::query);
  if (fence.queue->done < tick_of(fence)) return false;
  host_clock_.join(fence.clock);
  return true;
}

void sim_driver::host_waits_for(const sim_fence& fence, sim_call kind) {
  const auto lock = enter();
  must_pass(kind);
  run_through(*fence.queue, tick_of(fence));
  host_clock_.join(fence.clock);
}

// NOLINTNEXTLINE(misc-no-recursion): a fence precedes its waits, so no queue is entered twice
void sim_driver::run_through(sim_queue& queue, std::uint64_t tick) {
  while (queue.done < tick) {
    const sim_queue::command& next = queue.commands.front();
    if (next.waits_for) run_through(*next.waits_for->queue, tick_of(*next.waits_for));
    if (next.effect) note(next.effect({queue.actor, next.clock}));
    queue.commands.pop_front();
    ++queue.done;
  }
}

bool sim_driver::step() {
  const std::lock_guard lock(mutex_);
  std::vector<sim_queue*>& ready = ready_;
  ready.clear();
  for (const auto& queue : running_) {
    if (queue->commands.empty()) continue;
    const auto& fence = queue->commands.front().waits_for;
    if (!fence || fence->queue->done >= tick_of(*fence)) ready.push_back(queue.get());
  }
  if (ready.empty()) return false;
  sim_queue& chosen = *ready[random_() % ready.size()];
  run_through(chosen, chosen.done + 1);
  return true;
}

bool sim_driver::reserve() {
  const std::lock_guard lock(mutex_);
  return passes(sim_call::allocate);
}

bool sim_driver::map(sim_history& history, extent bytes, bool on_device) {
  const auto lock = enter();
  if (!passes(sim_call::allocate)) return false;
  if (history.mapped_bytes(bytes) != 0) throw error("sim: these pages are mapped already");
  if (on_device && bytes.size() > options_.memory_bytes - used_bytes_) return false;
  if (on_device) used_bytes_ += bytes.size();
  note(history.set_mapped(bytes, host_step(), true));
  return true;
}

void sim_driver::unmap(sim_history& history, extent pages) {
  const auto lock = enter();
  must_pass(sim_call::release);
  if (history.mapped_bytes(pages) != pages.size()) throw error("sim: these pages are not mapped");
  used_bytes_ -= pages.size();
  note(history.set_mapped(pages, host_step(), false));
}

void sim_driver::release(sim_history& history, std::size_t bytes, bool on_device) noexcept {
  const auto lock = enter();
  count(sim_call::release);
  if (on_device) used_bytes_ -= history.mapped_bytes({0, bytes});
  note(history.set_mapped({0, bytes}, host_step(), false));
}

void sim_driver::on_host(const sim_effect& effect) {
  const std::lock_guard lock(mutex_);
  note(effect(host_step()));
}

bool sim_driver::reserve_stack(std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes <= stack_bytes_) return true;
  const std::size_t threads = std::max<std::size_t>(options_.resident_threads, 1);
  const std::size_t more = bytes - stack_bytes_;
  if (!passes(sim_call::allocate) || more > (options_.memory_bytes - used_bytes_) / threads) {
    return false;
  }
  used_bytes_ += more * options_.resident_threads;
  stack_bytes_ = bytes;
  return true;
}

std::size_t sim_driver::stack_bytes() {
  const std::lock_guard lock(mutex_);
  return stack_bytes_;
}

void sim_driver::fail_call(std::size_t calls_before) {
  const std::lock_guard lock(mutex_);
  calls_before_failure_ = calls_before;
}

std::vector<std::string> sim_driver::faults() {
  const std::lock_guard lock(mutex_);
  return faults_;
}

bool sim_driver::failure_is_pending() {
  const std::lock_guard lock(mutex_);
  return calls_before_failure_.has_value();
}

std::size_t sim_driver::calls(sim_call kind) {
  const std::lock_guard lock(mutex_);
  return calls_.at(static_cast<std::size_t>(kind));
}

std::size_t sim_driver::all_calls() {
  const std::lock_guard lock(mutex_);
  return std::accumulate(calls_.begin(), calls_.end(), std::size_t{0});
}

std::size_t sim_driver::used_bytes() {
  const std::lock_guard lock(mutex_);
  return used_bytes_;
}

void sim_driver::shut_down() {
  const std::lock_guard lock(mutex_);
  shut_down_ = true;
}

}  // namespace weir::detail
