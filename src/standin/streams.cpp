// Streams, events and copies.

#include <atomic>
#include <cstring>

#include "standin/machine.hpp"

using namespace weir::standin;

namespace {

resolved accessible(const call& now, CUdeviceptr address, std::size_t bytes) {
  const auto found = resolve(address, bytes);
  now.require(found.has_value(), "the bytes are not all inside accessible memory");
  return *found;
}

bool is_host(residence where) {
  return where == residence::pinned || where == residence::pageable;
}

CUevent_st& own_event(const call& now, CUevent handle) {
  CUevent_st& event = now.live(the_machine().events, handle);
  now.require(event.context == &now.context(), "the event belongs to another context");
  return event;
}

const point& outside_captures(const call& now, CUevent handle) {
  const CUevent_st& event = own_event(now, handle);
  now.require(!event.captured, "a captured event can never be polled or waited for");
  return event.recorded;
}

void wait_in_capture(const call& now, queue& waiter, const CUevent_st& event) {
  capture& its = *event.captured;
  now.require(its.graph != nullptr, "the event's capture has ended");
  now.require(!waiter.captured || waiter.captured == event.captured, "two captures are merged");
  now.require(&waiter != waiter.context->legacy.get(), "this stream cannot be captured");
  waiter.captured = event.captured;
  const auto loose = its.loose_ends.find(event.captured_on);
  if (loose != its.loose_ends.end() && loose->second <= event.captured_after)
    its.loose_ends.erase(loose);
  its.loose_ends[&waiter] = ++its.steps;
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  STANDIN_CALL(cuStreamCreate, a_context | luck);
  auto& queues = now.context().queues;
  std::erase_if(queues, [](auto& each) { return each.use_count() == 1 && each->commands.empty(); });
  queues.push_back(std::make_shared<queue>(queue{&now.context(), flags != CU_STREAM_NON_BLOCKING}));
  *stream = the_machine().streams.make({queues.back()});
  ++now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  STANDIN_CALL(cuStreamDestroy, a_context);
  now.require(!now.queue_of(stream)->captured, "the stream is still captured");
  the_machine().streams.destroy(&now.live(the_machine().streams, stream));
  --now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  STANDIN_CALL(cuStreamGetCtx, nothing);
  const CUstream_st& asked = now.live(the_machine().streams, stream);
  *context =
      asked.green != nullptr ? reinterpret_cast<CUcontext>(asked.green) : asked.work->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  STANDIN_CALL(cuStreamGetCtx_v2, nothing);
  *context = now.live(the_machine().streams, stream).work->context;
  *green = stream->green;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  STANDIN_CALL(cuStreamGetId, streams_context | luck);
  if (now.is_in_another_context(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  static unsigned long long last_id = 0;
  const auto work = now.queue_of(stream);
  now.require(!work->captured, "the documentation does not allow this during a capture");
  if (work->id == 0) work->id = ++last_id;
  *id = work->id;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  STANDIN_CALL(cuStreamSynchronize, a_context | no_capture);
  now.expect(!now.queue_of(stream)->captured, "a captured stream is waited for");
  return now.wait_for(now.enqueue(stream, {}));
}

CUresult cuStreamQuery(CUstream stream) {
  STANDIN_CALL(cuStreamQuery, a_context | no_capture);
  const auto work = now.queue_of(stream);
  now.require(!work->captured, "a captured stream is polled");
  for (const auto& each : now.context().queues) {
    now.require(work != now.context().legacy || !each->blocking || !each->captured,
                "the legacy stream is polled while a blocking one is captured");
  }
  const auto is_done = [](const auto& each) {
    return the_machine().always_busy ? each->commands.empty()
                                     : advance({each, each->done + each->commands.size()});
  };
  // The legacy stream stands for all the blocking ones too.
  bool done = is_done(work);
  for (const auto& each : std::vector(now.context().queues))
    done = done && (work != now.context().legacy || !each->blocking || is_done(each));
  return done ? now.context().sticky_error : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  STANDIN_CALL(cuStreamWaitEvent, a_context | luck);
  now.expect(flags == 0, "the stand-in knows no flags");
  if (now.live(the_machine().events, event).captured) {
    wait_in_capture(now, *now.queue_of(stream), *event);
  } else {
    now.enqueue(stream, {.after = {event->recorded}});
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value,
                             unsigned flags) {
  STANDIN_CALL(cuStreamWaitValue32, a_context);
  now.require(flags == CU_STREAM_WAIT_VALUE_GEQ, "the stand-in knows one comparison");
  std::byte* const word = accessible(now, address, sizeof(value)).at;
  const auto reached = [=] {
    return std::atomic_ref(*reinterpret_cast<cuuint32_t*>(word)) >= value;
  };
  now.enqueue(stream, {.touches = {{word, sizeof(value)}}, .is_ready = reached});
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  STANDIN_CALL(cuEventCreate, a_context | luck);
  *event = the_machine().events.make({&now.context()});
  ++now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  STANDIN_CALL(cuEventDestroy, a_context);
  the_machine().events.destroy(&own_event(now, event));
  --now.context().objects;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  STANDIN_CALL(cuEventRecord, streams_context | luck);
  if (now.is_in_another_context(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  if (now.live(the_machine().events, event).context != &now.context())
    return CUDA_ERROR_INVALID_HANDLE;
  // With nothing to add, it uses no heap, which lets a test count its caller's use.
  const auto work = now.queue_of(stream);
  event->captured = work->captured;
  if (work->captured) {
    event->captured_on = work.get();
    event->captured_after = work->captured->steps;
    return CUDA_SUCCESS;
  }
  const bool adds_a_wait = work->blocking || the_machine().always_busy;
  event->recorded =
      adds_a_wait ? now.enqueue(stream, {}) : point{work, work->done + work->commands.size()};
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  STANDIN_CALL(cuEventQuery, a_context | no_capture | luck);
  const point& end = outside_captures(now, event);
  const bool done = the_machine().always_busy ? !end.of || end.of->done >= end.count : advance(end);
  return done ? now.context().sticky_error : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  STANDIN_CALL(cuEventSynchronize, a_context | no_capture | luck);
  return now.wait_for(point(outside_captures(now, event)));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  STANDIN_CALL(cuMemcpyAsync, a_context | luck);
  const resolved target = accessible(now, to, bytes);
  const resolved source = accessible(now, from, bytes);
  const point end = now.enqueue(stream, {[=] { std::memmove(target.at, source.at, bytes); },
                                         {{target.at, bytes}, {source.at, bytes}}});
  // In spite of the name, these may wait for the stream. Here they always do.
  const bool waits = target.where == residence::pageable || source.where == residence::pageable ||
                     (is_host(target.where) && is_host(source.where));
  return waits ? now.wait_for(end) : CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, std::size_t bytes, CUstream stream) {
  STANDIN_CALL(cuMemcpyPeerAsync, a_context | luck);
  now.expect(!now.queue_of(stream)->captured, "it cannot be captured");
  const auto in = [&](CUcontext owner, CUdeviceptr address) {
    thread_state& thread = this_thread();
    thread.contexts.at(thread.depth++) = &now.live(the_machine().contexts, owner);
    std::byte* const found = accessible(now, address, bytes).at;
    --thread.depth;
    return found;
  };
  std::byte* const target = in(to_context, to);
  std::byte* const source = in(from_context, from);
  now.enqueue(stream,
              {[=] { std::memmove(target, source, bytes); }, {{target, bytes}, {source, bytes}}});
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  STANDIN_CALL(cuMemsetD8Async, a_context | luck);
  const resolved target = accessible(now, to, bytes);
  now.require(to != reinterpret_cast<CUdeviceptr>(target.at) || !is_host(target.where),
              "this is the host's address");
  now.enqueue(stream, {[=] { std::memset(target.at, value, bytes); }, {{target.at, bytes}}});
  return CUDA_SUCCESS;
}
