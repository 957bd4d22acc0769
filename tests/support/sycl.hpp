// These are defined only with WEIR_TESTS_SYCL.
#pragma once

#include <functional>

#include <weir/scan.hpp>

namespace weir::test {

/// Gives the call that lets it go on.
std::function<void()> hold_sycl_stream(const stream& held);

detail::scan_handle load_compose_on_sycl(const device& owner, std::size_t item_bytes,
                                         detail::kernel_shape shape);

event through_a_sycl_event(const device& owner, const event& point);

/// A `sycl::context` for the same hardware, and its `sycl::device`.
std::pair<std::shared_ptr<void>, std::shared_ptr<void>> new_sycl_context(const device& like);

}  // namespace weir::test
