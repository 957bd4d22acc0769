// The `sycl` back end's native side, for a weir that a SYCL compiler has built. Each function
// throws `weir::invalid_argument` if it is given a device, stream or memory of another back end.
//
// Link with `-fsycl-device-code-split=per_kernel`, as `weir::weir` does, or the first scan compiles
// the kernels of all the others. In DPC++ 2025.3, `queue::memset` passes a barrier that waits for a
// host task, so on a queue that is not in order use `submit`.
#pragma once

#include <cstddef>

#include <sycl/sycl.hpp>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir::sycl {

[[nodiscard]] WEIR_API ::sycl::context context(const device& owner);
[[nodiscard]] WEIR_API ::sycl::device native(const device& owner);
/// weir's own queues are in order.
[[nodiscard]] WEIR_API ::sycl::queue native(const stream& on);
[[nodiscard]] WEIR_API ::sycl::event native(const device& owner, const event& point);
/// The USM address, for any kind but `memory::host`; null for an empty buffer.
[[nodiscard]] WEIR_API void* pointer(span memory);

/// The same pair gives the same device. With the default context, which a queue has unless it is
/// given another, that is the one that `weir::open` gives.
[[nodiscard]] WEIR_API device adopt_context(const ::sycl::context& context,
                                            const ::sycl::device& id);
/// weir keeps a copy of the queue. One that is not in order gets a barrier at each free and around
/// each of weir's own commands.
[[nodiscard]] WEIR_API stream adopt_stream(const device& owner, const ::sycl::queue& queue,
                                           stream_options options = {});
[[nodiscard]] WEIR_API event adopt_event(const device& owner, const ::sycl::event& point);
/// USM of the device's context, which must outlive the work that uses it.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(const device& owner, void* address,
                                                   std::size_t bytes);

}  // namespace weir::sycl
