// scan_runs.h as SYCL kernels. Not for users.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <variant>

#include <sycl/sycl.hpp>

#include <weir/api.h>
#include <weir/detail/scan_core.hpp>
#include <weir/detail/scan_shape.hpp>

namespace weir::detail {

struct sycl_scan_launch {
  const void* in;
  void* out;
  void* partials;
  void* total;
  const void* counted;
  std::size_t count;
  unsigned counted_bytes;
  scan_input input;
  run_launch pass;
};

/// Only a built-in sum says so.
template <class Combine>
concept widening = Combine::widens;

template <class T, class Combine, bool Alone>
struct sycl_scan_group {
  using item = T;
  using weir_count = std::uint64_t;

  const Combine& combine;
  const ::sycl::nd_item<1>& place;

  template <class Number>
  [[nodiscard]] static T widen(const Number& narrow) {
    if constexpr (widening<Combine>) return static_cast<T>(narrow);
    __builtin_unreachable();
  }

#include <weir/detail/sycl_dialect.h>
#define WEIR_LANE_ITEMS run_lane_items(sizeof(T))
#define WEIR_WIDENS widening<Combine>
#define WEIR_WIDEN widen
#include <weir/detail/runs.h>
#include <weir/detail/scan_runs.h>
#undef WEIR_LANE_ITEMS
#undef WEIR_WIDENS
#undef WEIR_WIDEN
// Once more, it takes its macros away.
#include <weir/detail/sycl_dialect.h>  // NOLINT(readability-duplicate-include)
};

template <class T, class Combine, bool Alone>
struct sycl_scan_kernel {
  sycl_scan_launch given;
  T initial;
  Combine combine;
  std::conditional_t<Alone, std::monostate, ::sycl::local_accessor<T>> tile;

  void operator()(::sycl::nd_item<1> place) const {
    T* local = nullptr;
    if constexpr (!Alone) local = &tile[0];
    sycl_scan_group<T, Combine, Alone> own{combine, place};
    own.weir_scan_run({static_cast<const char*>(given.in), 0, given.input},
                      static_cast<T*>(given.out), static_cast<T*>(given.partials),
                      static_cast<T*>(given.total),
                      own.weir_true_count(given.count, static_cast<const char*>(given.counted),
                                          given.counted_bytes),
                      static_cast<unsigned>(given.pass.groups), given.pass.mode,
                      {initial, given.pass.has_initial ? 1 : 0}, local);
  }
};

/// The operator's kernels, without its types. With one lane, they are the ones for CPUs.
struct sycl_scan_kernels {
  item_layout item;
  bool widens;
  ::sycl::kernel_id alone;
  ::sycl::kernel_id together;
  std::function<void(::sycl::handler&, const sycl_scan_launch&, const void* initial,
                     unsigned lanes)>
      launch;
};

template <class T, class Combine>
sycl_scan_kernels sycl_kernels_for(Combine combine) {
  using alone = sycl_scan_kernel<T, Combine, true>;
  using together = sycl_scan_kernel<T, Combine, false>;
  const auto launch = [combine](::sycl::handler& command, const sycl_scan_launch& given,
                                const void* initial, unsigned lanes) {
    const ::sycl::nd_range<1> grid(given.pass.groups * lanes, lanes);
    const T& first = *static_cast<const T*>(initial);
    if (lanes == 1) return command.parallel_for(grid, alone{given, first, combine, {}});
    const ::sycl::local_accessor<T> tile(run_local_items(sizeof(T), lanes), command);
    command.parallel_for(grid, together{given, first, combine, tile});
  };
  return {layout_of<T>, widening<Combine>, ::sycl::get_kernel_id<alone>(),
          ::sycl::get_kernel_id<together>(), launch};
}

WEIR_API scan_handle load_sycl_scan(const device& owner, sycl_scan_kernels kernels,
                                    kernel_shape shape = kernel_shape::by_device);

}  // namespace weir::detail
