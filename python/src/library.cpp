// The functions that python/weir/_native.py calls. It needs nothing of Python's, so one wheel
// serves every version. Those with a status leave their text in `weir_last_error`.

#include <algorithm>

#include <weir/weir.h>

#include "allocators.hpp"
#include "c/boundary.hpp"
#include "device/access.hpp"
#include "interop/pointer_pool_state.hpp"
#include "memory/several_pools.hpp"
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

int weir_py_make(bool on_host, std::size_t budget_or_0, bool checked, framework_allocator** made) {
  return attempt([&] {
    const weir::pool_options options{
        .budget = budget_or_0 != 0 ? std::optional(budget_or_0) : std::nullopt, .checked = checked};
    if (on_host) *made = all().host = new host_allocator(options);
    if (!on_host) *made = all().gpus = new gpu_allocator(options);
  });
}

int weir_py_stats(framework_allocator* from, int index, std::size_t* figures) {
  return attempt([&] {
    const weir::pool_stats now = from->pool_at(index).stats();
    std::ranges::copy(
        std::array{now.live_bytes, now.peak_live_bytes, now.held_bytes, now.peak_held_bytes,
                   now.driver_allocations, now.driver_frees, now.memory_calls, now.graph_bytes,
                   now.sleeping_bytes, now.stitched_blocks},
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
                  std::size_t count) {
  return attempt([&] {
    settle_offers();
    weir::detail::sleep_together(chosen(from, index), {keeps, {labels, labels + count}});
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

int weir_py_record_each_gpu(const char* prefix, std::size_t last_events) {
  return attempt([&] { all().gpus->record_each(prefix, last_events); });
}

int weir_py_admit_all_peers() {
  return attempt([&] { all().gpus->admit_all_peers(); });
}

int weir_py_allocate(int gpu, std::size_t asked_bytes, CUstream_st* on, void** made) {
  return attempt([&] {
    try {
      const weir::cuda::pointer_pool& from = all().gpus->at(gpu).careful;
      const auto [bytes, alignment] =
          request_for(asked_bytes, weir::detail::access::state(from.pool()).checks() != nullptr);
      *made = from.allocate(bytes, on, alignment);
    } catch (const std::bad_alloc& failure) {
      throw weir::out_of_memory(failure.what());
    }
  });
}

int weir_py_free(int gpu, void* address, CUstream_st* on) {
  return attempt([&] {
    const weir::cuda::pointer_pool& to = all().gpus->at(gpu).careful;
    weir::detail::pointer_pool_state& state = weir::detail::access::state(to);
    // Any thread may drop an array, and would mean its own stream by that handle.
    if (on != weir::detail::cu::per_thread_stream()) return to.free(address, on);
    if (!state.is_gone()) state.free_at_home(address);
  });
}
}
#pragma GCC visibility pop
