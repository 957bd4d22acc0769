#include "backends/opencl/stream.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/opencl/device.hpp"
#include "backends/opencl/memory.hpp"

namespace weir::detail {

// The fence of an out-of-order queue is a barrier, so eager fences put one at each free.
opencl_stream::opencl_stream(std::shared_ptr<device_state> device, cl_ref<cl_command_queue> queue,
                             stream_options options, bool out_of_order)
    : fenced_stream(std::move(device), {.eager = options.eager_fences || out_of_order}),
      queue_(std::move(queue)),
      out_of_order_(out_of_order) {}

cl_command_queue opencl_stream::share() {
  expose();
  static_cast<opencl_device&>(device()).queues().note_exposed();
  return queue_.get();
}

void opencl_stream::keep_order() {
  if (!out_of_order_) return;
  cl_check(cl().clEnqueueBarrierWithWaitList(queue_.get(), 0, nullptr, nullptr), "a barrier");
}

template <class Enqueue>
void opencl_stream::command(const char* call, Enqueue enqueue) {
  keep_order();
  cl_check(enqueue(), call);
  note_command();
  keep_order();
}

void opencl_stream::launch(cl_kernel kernel, std::size_t groups, std::size_t lanes) {
  const std::size_t grid = groups * lanes;
  command("clEnqueueNDRangeKernel", [&] {
    return cl().clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &grid, &lanes, 0, nullptr,
                                       nullptr);
  });
}

void opencl_stream::upload(const location& to, const void* from) {
  const opencl::native_span native = opencl_buffer::native(to);
  command("clEnqueueWriteBuffer", [&] {
    return cl().clEnqueueWriteBuffer(queue_.get(), native.buffer, CL_FALSE, native.offset_bytes,
                                     to.size, from, 0, nullptr, nullptr);
  });
}

void opencl_stream::download(void* to, const location& from) {
  const opencl::native_span native = opencl_buffer::native(from);
  command("clEnqueueReadBuffer", [&] {
    return cl().clEnqueueReadBuffer(queue_.get(), native.buffer, CL_FALSE, native.offset_bytes,
                                    from.size, to, 0, nullptr, nullptr);
  });
}

void opencl_stream::fill(const location& to, std::uint8_t value) {
  const opencl::native_span native = opencl_buffer::native(to);
  std::array<std::uint8_t, 16> pattern{};
  pattern.fill(value);
  // Drivers fill one pattern at a time, so use the widest that divides the offset and the size.
  const std::size_t width = std::size_t{1}
                            << std::countr_zero(native.offset_bytes | to.size | pattern.size());
  command("clEnqueueFillBuffer", [&] {
    return cl().clEnqueueFillBuffer(queue_.get(), native.buffer, pattern.data(), width,
                                    native.offset_bytes, to.size, 0, nullptr, nullptr);
  });
}

cl_ref<cl_event> opencl_stream::enqueue_copy(const location& to, const location& from) {
  const opencl::native_span target = opencl_buffer::native(to);
  const opencl::native_span source = opencl_buffer::native(from);
  cl_ref<cl_event> copied;
  command("clEnqueueCopyBuffer", [&] {
    cl_event made = nullptr;
    const cl_int status =
        cl().clEnqueueCopyBuffer(queue_.get(), source.buffer, target.buffer, source.offset_bytes,
                                 target.offset_bytes, to.size, 0, nullptr, &made);
    if (status == CL_SUCCESS) copied = cl_own(made, cl().clReleaseEvent);
    return status;
  });
  return copied;
}

// A driver may find only when the copy runs that it has no memory behind the new buffer.
void opencl_stream::relocate(const location& to, const location& from) {
  host_waits_for(enqueue_copy(to, from));
}

cl_ref<cl_event> opencl_stream::enqueue_fence() {
  const auto enqueue =
      out_of_order_ ? cl().clEnqueueBarrierWithWaitList : cl().clEnqueueMarkerWithWaitList;
  cl_event made = nullptr;
  cl_check(enqueue(queue_.get(), 0, nullptr, &made), "a fence");
  auto fence = cl_own(made, cl().clReleaseEvent);
  // Neither a query nor another queue's wait submits the work ahead of an event.
  cl_check(cl().clFlush(queue_.get()), "clFlush");
  return fence;
}

bool opencl_stream::is_passed(const cl_ref<cl_event>& fence) {
  const auto status =
      cl_info<cl_int>(cl().clGetEventInfo, fence.get(), CL_EVENT_COMMAND_EXECUTION_STATUS);
  cl_check(std::min(status, CL_COMPLETE), "a command");
  // A query is no synchronization point: only a wait makes the writes visible.
  if (status == CL_COMPLETE) host_waits_for(fence);
  return status == CL_COMPLETE;
}

// A pool may hold the queue for long, and with it the flush that its release implies.
// NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now
void opencl_stream::on_close() noexcept {
  cl().clFlush(queue_.get());
}

void opencl_stream::host_waits_for(const cl_ref<cl_event>& fence) {
  cl_event event = fence.get();
  cl_check(cl().clWaitForEvents(1, &event), "clWaitForEvents");
}

void opencl_stream::enqueue_wait(const cl_ref<cl_event>& fence) {
  cl_event event = fence.get();
  command("a wait",
          [&] { return cl().clEnqueueBarrierWithWaitList(queue_.get(), 1, &event, nullptr); });
}

}  // namespace weir::detail
