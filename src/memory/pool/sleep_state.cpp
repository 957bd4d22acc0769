#include "memory/pool/sleep_state.hpp"

namespace weir::detail {

void sleep_state::refuse_in_capture() const {
  use_driver(pool_.device().backend());
  if (!pool_.device().capturing()) return;
  throw error("a pool of " + pool_.device().info().name +
              " cannot sleep or wake while a stream is being captured into a graph");
}

void sleep_state::admit_sleep() const {
  if (!pool_.rules().paged()) {
    throw invalid_argument("this pool of " + pool_.device().info().name +
                           " cannot sleep: its memory is in segments of the driver's, whose " +
                           "addresses would go back with them. Device memory in pages can");
  }
  refuse_in_capture();
}

void sleep_state::await_queued_work() {
  session(shell_).run(policy::await_work);
}

void sleep_state::sleep(const sleep_options& options, const std::function<pool_state&()>& host) {
  const std::lock_guard turn(one_call_);
  const bool was_asleep = session(shell_)->is_asleep;
  std::size_t lacking = 0;
  std::shared_ptr<void> while_blank;
  const auto go_on_serving = [&] {
    if (was_asleep) return;
    session(shell_)->rouse();
    if (pool_.checks() != nullptr) pool_.checks()->after_wake();
  };
  try {
    if (pool_.checks() != nullptr) pool_.checks()->before_sleep();
    lacking = make_blank(options, host, while_blank);
  } catch (const std::exception&) {
    go_on_serving();
    throw;
  }
  if (lacking == 0) return session(shell_).put_blank_pages_to_sleep();
  go_on_serving();
  host().trim();
  throw pool_.shortage(lacking, nullptr,
                       "the host has no room for that much of the contents, so the pool stays as "
                       "it was; drop some of them, or raise host_limit_bytes");
}

std::size_t sleep_state::make_blank(const sleep_options& options,
                                    const std::function<pool_state&()>& host,
                                    std::shared_ptr<void>& while_blank) {
  policy::sleep_plan planned;
  std::vector<ticket::part> kept;
  std::shared_ptr<void> under_way;
  {
    session pool(shell_);
    pool->is_asleep = pool->sleeps_in_part = true;
    pool.run(policy::come_to_rest);
    planned = policy::plan_sleep(*pool, options, pool_.device().backend() == backend_kind::cpu);
    for (const run& each : planned.kept)
      kept.push_back({each, pool->ranges[each.segment].memory.get()});
    // A sibling that wants some of these pages waits until they have been copied.
    under_way = pool.take_a_ticket(true);
  }
  free_needless_copies();
  const std::size_t lacking = kept.empty() ? 0 : saved_.save(kept, host());
  if (lacking != 0) return lacking;
  session pool(shell_);
  while_blank = pool.take_a_ticket(false);
  pool->make_blank(planned.pages);
  return 0;
}

void sleep_state::free_needless_copies() {
  std::vector<run> away;
  {
    session pool(shell_);
    pool.advance();
    away = pool->pages.all(page_state::asleep);
    std::ranges::copy(pool->pages.all(page_state::blank), std::back_inserter(away));
  }
  saved_.keep_only(away);
}

void sleep_state::trim() {
  const std::unique_lock turn(one_call_, std::try_to_lock);
  if (turn && !saved_.empty()) free_needless_copies();
}

void sleep_state::wake(const wake_options& options) {
  const std::lock_guard turn(one_call_);
  if (!session(shell_)->sleeps_in_part) return;
  refuse_in_capture();
  std::size_t lacking = 0;
  std::shared_ptr<void> while_blank;
  try {
    lacking = fill_pages(options, while_blank);
  } catch (const std::exception&) {
    session(shell_).put_blank_pages_to_sleep();
    throw;
  }
  if (lacking != 0) {
    session(shell_).put_blank_pages_to_sleep();
    throw pool_.shortage(lacking, nullptr,
                         "that much is needed to wake the pool, which has lost nothing; make room "
                         "on the device, or free some buffers, and wake it again");
  }
  session(shell_)->rouse();
  while_blank.reset();
  free_needless_copies();
  if (pool_.checks() != nullptr) pool_.checks()->after_wake();
}

std::size_t sleep_state::fill_pages(const wake_options& options,
                                    std::shared_ptr<void>& while_blank) {
  std::vector<ticket::part> live;
  {
    session pool(shell_);
    if (!pool.run(policy::wake, {.labels = options.only_labels})) {
      std::vector<run> pages;
      return std::max<std::size_t>(1,
                                   policy::list_pages_to_wake(*pool, options.only_labels, pages) +
                                       pool->pages.bytes(page_state::blank));
    }
    while_blank = pool.take_a_ticket(false);
    for (const run& each : policy::live_bytes_on_blank_pages(*pool))
      live.push_back({each, pool->ranges[each.segment].memory.get()});
  }
  saved_.restore(live);
  if (!shell_.source.traits.poisoned) return 0;
  for (const ticket::part& each : live)
    each.memory->unpoison(each.place.bytes.begin, each.place.bytes.size());
  return 0;
}

}  // namespace weir::detail
