// A scan on SYCL with an operator of your own.
#pragma once

#include <weir/detail/sycl_scan_kernel.hpp>
#include <weir/scan.hpp>
#include <weir/sycl.hpp>

namespace weir::sycl {

/// `combine(left, right)` is associative, and it and `T` can be copied to a device.
template <class T, class Combine>
[[nodiscard]] scan<T> make_scan(const device& owner, Combine combine) {
  return scan<T>(detail::load_sycl_scan(owner, detail::sycl_kernels_for<T>(combine)));
}

}  // namespace weir::sycl
