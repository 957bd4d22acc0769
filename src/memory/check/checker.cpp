#include "memory/check/checker.hpp"

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "device/access.hpp"
#include "device/attempts.hpp"
#include "device/order_book.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir::detail {
namespace {

constexpr std::size_t most_listed_faults = 20;

std::string_view variable(const char* name) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): weir sets none
  return text != nullptr ? text : "";
}

/// Whether a tool watches the allocations of this device's driver.
bool is_under_a_tool(const device_state& device) {
  if (device.backend() == backend_kind::cpu)
    return variable("LD_PRELOAD").find("vgpreload_memcheck") != std::string_view::npos;
  if (device.backend() == backend_kind::cuda)
    return !variable("NV_SANITIZER_INJECTION_PORT_BASE").empty();
  return device.info().description.ends_with("(Oclgrind)");
}

}  // namespace

std::unique_ptr<checker> checker::make(pool_state& pool, const pool_options& options) {
  const std::string_view asked = variable("WEIR_CHECKED");
  if (!asked.empty() && asked != "0" && asked != "1" && asked != "separate") {
    throw invalid_argument("WEIR_CHECKED must be 0, 1 or separate, not " + std::string(asked));
  }
  const memory_traits traits = pool.device().traits(options.kind);
  if (!options.checked && (asked == "0" || (asked.empty() && !traits.poisoned))) return nullptr;
  if (traits.poisoned || asked == "separate" || is_under_a_tool(pool.device()))
    return make_separate_blocks(pool);
  return make_guarded_blocks(pool, options.whole_buffers && traits.has_sub_buffers);
}

// NOLINTBEGIN(misc-no-recursion): the inner block does not come through here
bool checker::allocate(allocation& made, std::size_t bytes, stream_state& on, std::size_t alignment,
                       placement how) {
  if (bytes > max_bytes || alignment > max_bytes) return false;
  block fresh{.home = on.shared_from_this(), .dusks_and_dawns = dusks_and_dawns_};
  const auto take = [&] {
    return pool_.allocate_unchecked(fresh.inner, footprint(bytes, alignment), on, alignment, how);
  };
  if (!take() && !(drain() && take())) return false;
  const allocation inner = fresh.inner;
  try {
    const std::lock_guard lock(lock_);
    const label* const its = current_label();
    fresh.name = "block " + std::to_string(++last_number_) + " (" +
                 (its != nullptr ? '"' + **its + "\", " : "") + std::to_string(bytes) + " bytes)";
    fresh.outer = {&pool_, nullptr, 0, bytes, fields_of(inner.block(), home_of(inner), outer_view)};
    if (prepare(fresh, alignment)) {
      // The host may write the other kinds at once, and so may any stream.
      if (pool_.kind() == memory::device || pool_.kind() == spill_memory) {
        fresh.order_watch =
            order_book::watch(*fresh.outer.base, fresh.outer.offset, on,
                              [this, name = fresh.name](std::size_t offset) {
                                report(name + " was used at offset " + std::to_string(offset) +
                                       " by a stream that does not wait for its allocation");
                              });
      }
      made = live_.emplace(inner.block(), std::move(fresh)).first->second.outer;
      return true;
    }
  } catch (...) {
    pool_.free(inner);
    throw;
  }
  pool_.free(inner);
  return false;
}
// NOLINTEND(misc-no-recursion)

void checker::free(const allocation& outer, stream_state* last_user, epoch covering) noexcept {
  std::unique_lock lock(lock_);
  block gone = std::move(live_.extract(outer.block()).mapped());
  lock.unlock();
  gone.order_watch.reset();
  pool_.drop_label(gone.inner);
  stream_state* const last = last_user != nullptr ? last_user : gone.home.get();
  try {
    gone.users.add(*last);
  } catch (const std::exception&) {
    return;  // it stays taken, which is safe
  }
  retire(std::move(gone), last, covering);
  report_if_finished();
}

void checker::used_on(const allocation& outer, stream_state& other) {
  check_device("the stream", other.device(), pool_.device());
  const std::lock_guard lock(lock_);
  live_.at(outer.block()).users.add(other);
}

allocation checker::inner_of(const allocation& outer) {
  const std::lock_guard lock(lock_);
  const auto found = live_.find(outer.block());
  const bool is_live = found != live_.end() && found->second.outer.base == outer.base &&
                       found->second.outer.offset == outer.offset;
  return is_live ? found->second.inner : allocation{};
}

// A block that cannot be freed stays taken, which is safe.
void checker::free_plainly(const block& gone, stream_state* last, epoch covering) noexcept {
  try_a_few_times([&] {
    for (const auto& each : gone.users) {
      if (each.stream.get() != last) pool_.used_on(gone.inner, *each.stream);
    }
    pool_.free(gone.inner, last, covering);
  });
}

void checker::fence_users(block& gone) {
  for (const auto& each : gone.users) {
    if (each.stream->is_captured()) each.stream->refuse_in_capture("put a fence on");
  }
  gone.users.end_uses();
  gone.users.fence();
}

void checker::report(const block& faulty, const std::string& what) {
  report(faulty.name + " " + what);
}

void checker::report(std::string fault) {
  const std::lock_guard lock(faults_lock_);
  if (faults_.size() < most_listed_faults) return faults_.push_back(std::move(fault));
  ++unlisted_faults_;
}

std::string checker::take_faults() {
  const std::lock_guard lock(faults_lock_);
  std::string text;
  for (const std::string& each : std::exchange(faults_, {}))
    text += (text.empty() ? "" : "\n") + pool_.device().info().name + ": " + each;
  if (unlisted_faults_ != 0)
    text += "\nand " + std::to_string(std::exchange(unlisted_faults_, 0)) + " more";
  return text;
}

void checker::check() {
  if (pool_.device().capturing()) {
    throw error("cannot check a pool of " + pool_.device().info().name +
                " while a stream is being captured into a graph");
  }
  look();
  if (const std::string faults = take_faults(); !faults.empty()) throw error(faults);
}

void checker::finish() noexcept {
  finished_ = true;
  drain_for_good();
  report_if_finished();
}

void checker::drain_for_good() noexcept {
  try_a_few_times([&] { drain(); });
}

void checker::report_if_finished() noexcept try {
  if (!finished_) return;
  if (const std::string faults = take_faults(); !faults.empty())
    std::fprintf(stderr, "weir: a checked pool has ended with faults:\n%s\n", faults.c_str());
} catch (const std::exception&) {
  // There is no memory to say it with.
}

}  // namespace weir::detail
