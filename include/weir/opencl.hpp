// The `opencl` back end's native side. Each function throws `weir::invalid_argument` if it is given
// a device, stream or memory of another back end.
//
// weir uses the OpenCL that the process already has, and else opens it. One block is limited to
// `CL_DEVICE_MAX_MEM_ALLOC_SIZE`. Spilled buffers are `CL_MEM_ALLOC_HOST_PTR`, and where those live
// is the driver's choice. A GPU may flush subnormal floats to zero in a scan.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

// `cl_context` and its kin point to these, so this header needs no OpenCL header.
// NOLINTBEGIN(bugprone-reserved-identifier)
struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;
// NOLINTEND(bugprone-reserved-identifier)

namespace weir::opencl {

/// Give a kernel both. `buffer` covers one block and nothing else, and `offset_bytes` is 0 unless
/// the span is a part of that block.
struct native_span {
  _cl_mem* buffer = nullptr;
  std::size_t offset_bytes = 0;
};

// These handles stay weir's: they are valid while the object they came from is. Do not release
// them.
[[nodiscard]] WEIR_API _cl_context* context(const device& owner);
[[nodiscard]] WEIR_API _cl_device_id* native(const device& owner);
[[nodiscard]] WEIR_API _cl_command_queue* native(const stream& on);
/// Null for an empty buffer. Pinned memory has no handle: use `span::host_pointer`.
[[nodiscard]] WEIR_API native_span native(span memory);

/// Unlike those, this is a new event at `point`, and the caller releases it.
[[nodiscard]] WEIR_API _cl_event* make_native(const device& owner, const event& point);

// These retain what they are given, so the program may release its own reference at any time.

/// The device must have OpenCL 1.2. The same pair always gives the same device.
[[nodiscard]] WEIR_API device adopt_context(_cl_context* context, _cl_device_id* id);
/// An out-of-order queue gets a barrier at each free and around each of weir's own commands.
[[nodiscard]] WEIR_API stream adopt_stream(const device& owner, _cl_command_queue* queue,
                                           stream_options options = {});
[[nodiscard]] WEIR_API event adopt_event(const device& owner, _cl_event* handle);
/// Its flags still hold: one that is `CL_MEM_READ_ONLY` can only be the input of a kernel.
[[nodiscard]] WEIR_API adopted_memory adopt_memory(const device& owner, _cl_mem* buffer);

/// Enters an estimate of the kernels' private memory in the device's ledger: OpenCL can neither
/// reserve nor measure it. `warm_up` may launch them, so that the driver takes it now. Kernels that
/// need no more than earlier ones cost nothing, and it is not called for them.
/// Throws `weir::out_of_memory` if the ledger has no room.
WEIR_API stack_reservation reserve_stacks(const device& owner,
                                          const std::vector<_cl_kernel*>& kernels,
                                          const std::function<void()>& warm_up = nullptr);

}  // namespace weir::opencl
