// Streams, events, copies and graphs.

#include <map>

#include "standin/hip/device.hpp"
#include "standin/machine.hpp"

namespace weir::standin::hip {
namespace {

/// The stream that each event was last recorded on, unless that is the null stream.
struct recorded_on {
  CUstream handle;
  std::shared_ptr<queue> work;
};

std::map<CUevent, recorded_on>& recordings() {
  static auto* const all = new std::map<CUevent, recorded_on>;
  return *all;
}

int gpu_of_event(CUevent event) {
  const std::lock_guard lock(the_machine().mutex);
  require(the_machine().events.live().contains(event), "an event is destroyed, or never was one");
  return event->context->device / 2;
}

/// HIP looks at that stream whenever it is asked about the event.
void read_stream_of(CUevent event) {
  const std::lock_guard lock(the_machine().mutex);
  const auto found = recordings().find(event);
  if (found == recordings().end()) return;
  auto& [handle, work] = found->second;
  require(the_machine().streams.live().contains(handle) && handle->work == work,
          "an event's stream has been destroyed");
  require(!work->captured || event->captured == work->captured,
          "an earlier event of a captured stream spoils the capture");
}

/// ROCm 7.0 does not look at the thread's mode of capture in these calls.
void refuse_beside_a_capture() {
  const std::lock_guard lock(the_machine().mutex);
  const CUstreamCaptureMode mode =
      std::exchange(this_thread().capture_mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  require(!capture_forbids_unsafe_calls(), "a question about any event spoils a capture");
  this_thread().capture_mode = mode;
}

}  // namespace

int gpu_of(CUstream stream) {
  require(stream != CU_STREAM_LEGACY, "hipStreamLegacy is not safe to use");
  if (stream == nullptr || stream == CU_STREAM_PER_THREAD) return current_gpu();
  const std::lock_guard lock(the_machine().mutex);
  require(the_machine().streams.live().contains(stream), "a stream is destroyed, or never was one");
  return stream->work->context->device / 2;
}

extern "C" {

int hipStreamCreateWithFlags(CUstream* stream, unsigned flags) {
  return on(current_gpu(), cuStreamCreate, stream, flags);
}

int hipStreamSynchronize(CUstream stream) {
  return on(gpu_of(stream), cuStreamSynchronize, stream);
}

int hipStreamDestroy(CUstream stream) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  hipStreamSynchronize(stream);
  cuThreadExchangeStreamCaptureMode(&mode);
  return on(gpu_of(stream), cuStreamDestroy, stream);
}

int hipStreamQuery(CUstream stream) {
  return on(gpu_of(stream), cuStreamQuery, stream);
}

int hipGetStreamDeviceId(CUstream stream) {
  if (const std::lock_guard lock(the_machine().mutex);
      stream != nullptr && stream != CU_STREAM_PER_THREAD && stream != CU_STREAM_LEGACY &&
      !the_machine().streams.live().contains(stream))
    return -1;
  return gpu_of(stream);
}

int hipStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  read_stream_of(event);
  return on(gpu_of(stream), cuStreamWaitEvent, stream, event, flags);
}

int hipStreamWaitValue32(CUstream stream, void* word, std::uint32_t value, unsigned flags,
                         std::uint32_t mask) {
  require(mask == ~std::uint32_t{0}, "the stand-in knows no mask");
  return on(gpu_of(stream), cuStreamWaitValue32, stream, word, value, flags);
}

int hipEventCreateWithFlags(CUevent* event, unsigned flags) {
  return on(current_gpu(), cuEventCreate, event, flags);
}

int hipEventDestroy(CUevent event) {
  const int gpu = gpu_of_event(event);
  {
    const std::lock_guard lock(the_machine().mutex);
    recordings().erase(event);
  }
  return on(gpu, cuEventDestroy, event);
}

int hipEventRecord(CUevent event, CUstream stream) {
  const int status = on(gpu_of(stream), cuEventRecord, event, stream);
  const std::lock_guard lock(the_machine().mutex);
  if (status != 0) return status;
  recordings().erase(event);
  if (stream != nullptr && stream != CU_STREAM_PER_THREAD)
    recordings()[event] = {stream, stream->work};
  return status;
}

int hipEventQuery(CUevent event) {
  refuse_beside_a_capture();
  read_stream_of(event);
  return on(gpu_of_event(event), cuEventQuery, event);
}

int hipEventSynchronize(CUevent event) {
  refuse_beside_a_capture();
  read_stream_of(event);
  return on(gpu_of_event(event), cuEventSynchronize, event);
}

int hipMemcpyAsync(void* to, const void* from, std::size_t bytes, int direction, CUstream stream) {
  require(direction == 4, "the stand-in knows only hipMemcpyDefault");
  return on(gpu_of(stream), cuMemcpyAsync, to, from, bytes, stream);
}

int hipMemcpyPeerAsync(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                       CUstream stream) {
  const on_gpu there(to_gpu);
  const on_gpu here(from_gpu);
  return on(gpu_of(stream), cuMemcpyPeerAsync, to, there.context(), from, here.context(), bytes,
            stream);
}

int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, CUstream stream) {
  return on(gpu_of(stream), cuMemsetD8Async, to, value, bytes, stream);
}

int hipThreadExchangeStreamCaptureMode(int* mode) {
  return cuThreadExchangeStreamCaptureMode(reinterpret_cast<CUstreamCaptureMode*>(mode));
}

int hipStreamIsCapturing(CUstream stream, int* status) {
  return on(gpu_of(stream), cuStreamIsCapturing, stream, status);
}

int hipStreamGetCaptureInfo_v2(CUstream stream, int* status, unsigned long long* id, CUgraph* graph,
                               const CUgraphNode** nodes, std::size_t* count) {
  return on(gpu_of(stream), cuStreamGetCaptureInfo_v2, stream, status, id, graph, nodes, count);
}

int hipStreamBeginCapture(CUstream stream, int mode) {
  return on(gpu_of(stream), cuStreamBeginCapture, stream, mode);
}

int hipStreamEndCapture(CUstream stream, CUgraph* graph) {
  return on(gpu_of(stream), cuStreamEndCapture, stream, graph);
}

int hipGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return on(current_gpu(), cuGraphInstantiate, executable, graph, flags);
}

int hipGraphLaunch(CUgraphExec executable, CUstream stream) {
  return on(gpu_of(stream), cuGraphLaunch, executable, stream);
}

int hipGraphExecDestroy(CUgraphExec executable) {
  return cuGraphExecDestroy(executable);
}

int hipGraphDestroy(CUgraph graph) {
  return cuGraphDestroy(graph);
}

int hipUserObjectCreate(CUuserObject* made, void* object, CUhostFn destroy, unsigned count,
                        unsigned flags) {
  return on(current_gpu(), cuUserObjectCreate, made, object, destroy, count, flags);
}

int hipUserObjectRelease(CUuserObject object, unsigned count) {
  return on(current_gpu(), cuUserObjectRelease, object, count);
}

int hipGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  return on(current_gpu(), cuGraphRetainUserObject, graph, object, count, flags);
}

}  // extern "C"
}  // namespace weir::standin::hip
