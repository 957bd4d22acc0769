// weir._native; python/weir/_native.pyi has its types and its documentation.

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <weir/weir.h>
#include <weir/error.hpp>

#include "allocators.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace weir::python {
namespace {

using budget_bytes = std::optional<std::size_t>;

CUstream_st* as_stream(std::uintptr_t handle) {
  return reinterpret_cast<CUstream_st*>(handle);  // NOLINT(performance-no-int-to-ptr)
}

/// The owner of a CuPy array's memory.
class cupy_block {
 public:
  cupy_block(gpu_allocator& from, std::size_t bytes, int gpu, std::uintptr_t on)
      : from_(from.at(gpu)),
        address_(from_.allocate(bytes, as_stream(on))),
        freed_on_(on == per_thread_stream ? nullptr : as_stream(on)) {}
  cupy_block(const cupy_block&) = delete;
  cupy_block& operator=(const cupy_block&) = delete;
  ~cupy_block() { from_.free(address_, freed_on_); }

  [[nodiscard]] std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(address_);
  }

 private:
  /// Any thread may drop an array. The default stream comes after each thread's own.
  static constexpr std::uintptr_t per_thread_stream = 2;

  cuda::pointer_pool from_;
  void* address_;
  CUstream_st* freed_on_;
};

std::map<std::string, std::size_t> stats_of(framework_allocator& self, int index) {
  const pool_stats now = self.pool_at(index).stats();
  return {{"live_bytes", now.live_bytes},
          {"peak_live_bytes", now.peak_live_bytes},
          {"held_bytes", now.held_bytes},
          {"peak_held_bytes", now.peak_held_bytes},
          {"driver_allocations", now.driver_allocations},
          {"memory_calls", now.memory_calls},
          {"driver_frees", now.driver_frees}};
}

void bind_allocator(nb::module_& native) {
  const auto on_pool = [](void (pool::*call)()) {
    return [call](framework_allocator& self, int index) { (self.pool_at(index).*call)(); };
  };
  const auto start_recording = [](framework_allocator& self, const std::filesystem::path& file,
                                  std::size_t last_events, int index) {
    self.pool_at(index).start_recording({std::filesystem::absolute(file), last_events});
  };
  nb::class_<framework_allocator>(native, "Allocator")
      .def_prop_ro("budget", &framework_allocator::budget)
      .def("stats", stats_of, nb::kw_only(), "index"_a = 0)
      .def("trim", on_pool(&pool::trim), nb::kw_only(), "index"_a = 0)
      .def("start_recording", start_recording, "file"_a, nb::kw_only(), "last_events"_a = 0,
           "index"_a = 0)
      .def("write_recording", on_pool(&pool::write_recording), nb::kw_only(), "index"_a = 0)
      .def("stop_recording", on_pool(&pool::stop_recording), nb::kw_only(), "index"_a = 0);
}

void bind_frameworks(nb::module_& native) {
  const auto for_pytorch_cuda = [](budget_bytes budget) -> framework_allocator* {
    // PyTorch never destroys its streams.
    return pytorch_gpus = new gpu_allocator(budget, {.eager_fences = false});
  };
  const auto for_pytorch_cpu = [](budget_bytes budget) -> framework_allocator* {
    return pytorch_host = new host_allocator(budget);
  };
  const auto for_cupy = [](budget_bytes budget) -> framework_allocator* {
    return new gpu_allocator(budget, {.eager_fences = true});
  };
  const auto allocate = [](framework_allocator& from, std::size_t bytes, int gpu, std::uintptr_t on,
                           nb::handle /*kept*/) {
    const nb::gil_scoped_release waiting;
    return new cupy_block(dynamic_cast<gpu_allocator&>(from), bytes, gpu, on);
  };
  native.def("for_pytorch_cuda", for_pytorch_cuda, "budget"_a.none(), nb::rv_policy::reference);
  native.def("for_pytorch_cpu", for_pytorch_cpu, "budget"_a.none(), nb::rv_policy::reference);
  native.def("for_cupy", for_cupy, "budget"_a.none());
  nb::class_<cupy_block>(native, "Block").def_prop_ro("address", &cupy_block::address);
  native.def("allocate", allocate, nb::keep_alive<0, 5>());
}

/// Whichever `with` block ends, the innermost label does, so none is left dangling.
struct label_stack {
  ~label_stack() {
    while (!scopes.empty()) scopes.pop_back();
  }
  std::deque<label_scope> scopes;
};

thread_local label_stack labels;

void bind_all(nb::module_& native) {
  nb::set_leak_warnings(false);  // the frameworks keep their allocators to the end
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*unused*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const invalid_argument& failure) {
      PyErr_SetString(PyExc_ValueError, failure.what());
    }
  });
  native.attr("version") = weir_version();
  native.def("push_label", [](const std::string& text) { labels.scopes.emplace_back(text); });
  native.def("pop_label", [] {
    if (!labels.scopes.empty()) labels.scopes.pop_back();
  });
  bind_allocator(native);
  bind_frameworks(native);
}

}  // namespace
}  // namespace weir::python

NB_MODULE(_native, native) {  // NOLINT: the macro's code is not ours
  weir::python::bind_all(native);
}
