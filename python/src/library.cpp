// The functions that python/weir/_native.py calls. It needs nothing of Python's, so one wheel
// serves every version. Those with a status leave their text in `weir_last_error`.

#include <algorithm>

#include <weir/weir.h>

#include "allocators.hpp"
#include "c/boundary.hpp"
#include "device/access.hpp"
#include "interop/pointer_pool_state.hpp"
#include "memory/several_pools.hpp"
#include "python_stacks.hpp"
#include "tensor_server.hpp"

namespace weir::python {
namespace {

using detail::c::attempt;

constexpr std::size_t tensor_alignment = 64;

/// Tensors die as late as the process does, so none of this ever does.
class frameworks final : public bridge {
 public:
  gpu_memory& gpu(int index) override { return *gpus->at(index).for_pytorch; }
  void* allocate_on_host(std::size_t bytes) override {
    return host->resource().allocate(bytes, tensor_alignment);
  }
  void free_on_host(void* address) noexcept override {
    host->resource().deallocate(address, 0, tensor_alignment);
  }
  void push_label(const std::string& text) override {
    if (weir_label_push(text.c_str()) != WEIR_OK) throw std::bad_alloc();
  }
  void pop_label() noexcept override { weir_label_pop(); }

  gpu_allocator* gpus = nullptr;
  host_allocator* host = nullptr;
};

frameworks& all() {
  static auto* const only = new frameworks;
  return *only;
}

gpu_allocator& all_gpus() {
  return detail::c::given(all().gpus, "the allocator for GPUs");
}

/// python/weir/_allocator.py has the same fields.
struct given_options {
  std::size_t budget_or_0;
  std::size_t host_limit_or_0;
  double reserve;
  bool checked;
  bool spills;
};

pool_options options_of(const given_options& given) {
  const auto limit = [](std::size_t bytes) {
    return bytes != 0 ? std::optional(bytes) : std::nullopt;
  };
  return {.budget = limit(given.budget_or_0),
          .host_limit_bytes = limit(given.host_limit_or_0),
          .checked = given.checked,
          .spill = given.spills ? std::optional(spill_options{given.reserve}) : std::nullopt};
}

/// A line of FILE:LINE NAME for each frame.
std::string lines_of(const python_stacks::table& known, std::uint32_t stack) {
  std::string text;
  for (const std::uint32_t number : known.stacks[stack].frames) {
    const python_stacks::frame& each = known.frames[number];
    text += each.file + ":" + std::to_string(each.line) + " " + each.name + "\n";
  }
  return text;
}

std::vector<pool*> chosen(framework_allocator* from, int index) {
  return index < 0 ? from->pools() : std::vector{&from->pool_at(index)};
}

}  // namespace
}  // namespace weir::python

using namespace weir::python;

#pragma GCC visibility push(default)
extern "C" {

bridge* weir_py_bridge() {
  return &all();
}

int weir_py_make(bool on_host, const given_options* given, framework_allocator** made) {
  return attempt([&] {
    const weir::pool_options options = options_of(*given);
    if (on_host) *made = all().host = new host_allocator(options);
    if (!on_host) *made = all().gpus = new gpu_allocator(options);
  });
}

int weir_py_set_gpu_options(const given_options* given, bool* are_set) {
  return attempt([&] { *are_set = all_gpus().set_options(options_of(*given)); });
}

int weir_py_stats(framework_allocator* from, int index, std::size_t* figures) {
  return attempt([&] {
    const weir::pool_stats now = from->pool_at(index).stats();
    std::ranges::copy(std::array{now.live_bytes, now.peak_live_bytes, now.held_bytes,
                                 now.peak_held_bytes, now.driver_allocations, now.driver_frees,
                                 now.memory_calls, now.graph_bytes, now.sleeping_bytes,
                                 now.stitched_blocks, now.spilled_bytes, now.peak_spilled_bytes},
                      figures);
  });
}

int weir_py_trim(framework_allocator* from, int index) {
  return attempt([&] { from->pool_at(index).trim(); });
}

int weir_py_check(framework_allocator* from, int index) {
  return attempt([&] {
    for (weir::pool* each : chosen(from, index)) each->check();
  });
}

int weir_py_sleep(framework_allocator* from, int index, bool keeps, const char* const* labels,
                  std::size_t count, const char* const* only, std::size_t only_count) {
  return attempt([&] {
    settle_offers();
    weir::detail::sleep_together(chosen(from, index),
                                 {keeps, {labels, labels + count}, {only, only + only_count}});
  });
}

int weir_py_wake(framework_allocator* from, int index, const char* const* labels,
                 std::size_t count) {
  return attempt([&] {
    weir::detail::wake_together(chosen(from, index), {{labels, labels + count}});
  });
}

int weir_py_start_recording(framework_allocator* from, int index, const char* file,
                            std::size_t last_events) {
  return attempt([&] { from->pool_at(index).start_recording({file, last_events}); });
}

int weir_py_write_recording(framework_allocator* from, int index, bool stops) {
  return attempt([&] {
    stops ? from->pool_at(index).stop_recording() : from->pool_at(index).write_recording();
  });
}

int weir_py_keep_last_events() {
  return attempt([&] { all_gpus().keep_last_events(); });
}

int weir_py_ends_in_a_failure(bool* ends) {
  return attempt([&] {
    *ends = std::ranges::any_of(all_gpus().used(), [](const auto& each) {
      return each.second->last_events && each.second->last_events->ends_in_a_failure();
    });
  });
}

/// To PREFIX-gpuN.csv, for each GPU on which a request has failed.
int weir_py_write_last_events(const char* prefix) {
  return attempt([&] {
    for (const auto& [gpu, its] : all_gpus().used()) {
      const std::shared_ptr<black_box>& box = its->last_events;
      if (box && box->has_failures()) box->write(prefix + ("-gpu" + std::to_string(gpu)) + ".csv");
    }
  });
}

int weir_py_read_stacks(const python_layout* layout) {
  return attempt([&] { python_stacks::instance().read_by(layout); });
}

/// It lasts until the next call.
const char* weir_py_current_stack() {
  static std::string text;
  attempt([&] {
    const std::uint32_t id = python_stacks::instance().current();
    text = lines_of(python_stacks::instance().copy(), id);
  });
  return text.c_str();
}

/// Calls `of_a_gpu` for each that has spilled, after `of_a_stack` for each origin of that. The
/// reserve is negative if no better one is known.
int weir_py_sum_up_spills(void (*of_a_stack)(const char* lines, std::size_t peak_bytes),
                          void (*of_a_gpu)(int gpu, std::size_t need_bytes, bool has_failed,
                                           double reserve)) {
  return attempt([&] {
    const python_stacks::table known = python_stacks::instance().copy();
    for (const auto& [gpu, its] : all_gpus().used()) {
      const auto spilled = weir::detail::access::state(its->lasting).placer()->sum_up();
      if (spilled.peak_by_origin.empty()) continue;
      for (const auto& [origin, bytes] : spilled.peak_by_origin)
        of_a_stack(lines_of(known, origin).c_str(), bytes);
      const weir::memory_usage card = its->owner.usage();
      of_a_gpu(gpu, spilled.peak_bytes + spilled.peak_bytes / 32 + card.other_bytes,
               spilled.has_failed, spilled.better_reserve.value_or(-1));
    }
  });
}

int weir_py_admit_all_peers() {
  return attempt([&] { all_gpus().admit_all_peers(); });
}

int weir_py_capacity(int gpu, std::size_t* bytes) {
  return attempt([&] { *bytes = all_gpus().at(gpu).owner.usage().capacity_bytes; });
}

/// All arrays of the GPU together stay within the limit.
int weir_py_allocate(int gpu, std::size_t asked_bytes, CUstream_st* on, std::size_t limit_bytes,
                     void** made) {
  return attempt([&] {
    gpu_allocator::fronts& from = all_gpus().at(gpu);
    const std::size_t bytes = as_counted(asked_bytes);
    const std::size_t before = from.array_bytes.fetch_add(bytes);
    try {
      if (bytes <= weir::detail::excess(limit_bytes, before)) {
        *made = from.careful.allocate(asked_bytes, on, tensor_granule);
        return;
      }
      throw weir::out_of_memory("the arrays would pass CUPY_GPU_MEMORY_LIMIT");
    } catch (const std::bad_alloc& failure) {
      from.array_bytes -= bytes;
      throw weir::out_of_memory(failure.what());
    } catch (const std::exception&) {
      from.array_bytes -= bytes;
      throw;
    }
  });
}

int weir_py_free(int gpu, void* address, std::size_t asked_bytes, CUstream_st* on) {
  return attempt([&] {
    all_gpus().at(gpu).array_bytes -= as_counted(asked_bytes);
    const weir::cuda::pointer_pool& to = all_gpus().at(gpu).careful;
    weir::detail::pointer_pool_state& state = weir::detail::access::state(to);
    // Any thread may drop an array, and would mean its own stream by that handle.
    if (on != weir::detail::cu::per_thread_stream()) return to.free(address, on);
    if (!state.is_gone()) state.free_at_home(address);
  });
}
}
#pragma GCC visibility pop
