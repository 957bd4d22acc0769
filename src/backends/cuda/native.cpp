// <weir/cuda.hpp>: handing out weir's CUDA objects, and adopting the program's.

#include <weir/cuda.hpp>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"
#include "device/access.hpp"

namespace weir::cuda {
namespace {

namespace cu = detail::cu;
using detail::access;

std::shared_ptr<detail::cuda_device> shared(const device& owner) {
  detail::cuda_device& native = detail::cuda_device_of(owner);
  return {native.shared_from_this(), &native};
}

/// Null if that side cannot address the byte.
void* address_for(int side, const void* byte) {
  void* found = nullptr;
  const cu::status status =
      detail::cuda_api().cuPointerGetAttribute(&found, side, cu::as_address(byte));
  if (status == cu::invalid_value) return nullptr;
  detail::cuda_check(status, "cuPointerGetAttribute");
  return found;
}

}  // namespace

CUctx_st* context(const device& owner) {
  return detail::cuda_device_of(owner).context();
}

CUstream_st* native(const stream& on) {
  detail::cuda_stream& state = detail::cuda_stream_of(on);
  state.expose();
  return state.handle();
}

void* pointer(span memory) {
  const detail::location place = access::locate(memory);
  return place.base != nullptr ? cu::as_pointer(detail::cuda_address(place)) : nullptr;
}

device adopt_context(CUctx_st* context) {
  if (context == nullptr) throw invalid_argument("cannot adopt a null CUDA context");
  return detail::adopt_cuda_context(context);
}

stream adopt_stream(const device& owner, CUstream_st* handle, stream_options options) {
  return access::wrap(detail::cuda_stream::adopt(shared(owner), handle, options));
}

adopted_memory adopt_memory(const device& owner, void* address, std::size_t bytes) {
  const auto device = shared(owner);
  const detail::in_context scope(device->context());
  void* on_device = nullptr;
  void* on_host = nullptr;
  if (bytes != 0) {
    const void* const last = cu::as_pointer(cu::as_address(address) + bytes - 1);
    on_device = address != nullptr ? address_for(cu::device_pointer, address) : nullptr;
    if (on_device == nullptr || last < address ||
        address_for(cu::device_pointer, last) == nullptr) {
      throw invalid_argument("cannot adopt memory that " + owner.info().name + " cannot address");
    }
    on_host = address_for(cu::host_pointer, address);
  }
  return access::wrap(std::make_shared<detail::cuda_region>(device, cu::as_address(on_device),
                                                            static_cast<std::byte*>(on_host)),
                      bytes);
}

event adopt_event(const device& owner, CUevent_st* handle) {
  if (handle == nullptr) throw invalid_argument("cannot adopt a null CUDA event");
  const detail::in_context scope(context(owner));
  const stream waiting = detail::as_adopted(owner.make_stream());
  detail::cuda_check(detail::cuda_api().cuStreamWaitEvent(native(waiting), handle, 0),
                     "cuStreamWaitEvent");
  return waiting.record();
}

void record(const device& owner, CUevent_st* handle, const event& point) {
  if (handle == nullptr) throw invalid_argument("cannot record a null CUDA event");
  const detail::in_context scope(context(owner));
  const stream waiting = detail::stream_behind(owner, point);
  detail::cuda_check(detail::cuda_api().cuEventRecord(handle, native(waiting)), "cuEventRecord");
}

capture_scope::capture_scope(const stream& captured) : captured_(captured) {
  detail::cuda_stream_of(captured).begin_capture(nullptr);
}

capture_scope::capture_scope(const stream& captured, const graph_memory& shared)
    : captured_(captured) {
  detail::cuda_stream_of(captured).begin_capture(access::shared_state(shared));
}

capture_scope::~capture_scope() {
  access::state(captured_).end_capture();
}

}  // namespace weir::cuda
