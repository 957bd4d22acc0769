// Events, and the captures that they may be in.

#include <weir/cuda.hpp>

#include "c/boundary.hpp"
#include "c/natives.hpp"
#include "device/access.hpp"

namespace c = weir::detail::c;

struct weir_graph_memory {
  weir::graph_memory memory;
};

struct weir_capture {
  weir::cuda::capture_scope scope;
};

weir_status weir_stream_record(weir_stream* stream, weir_event** recorded) {
  return c::produce(recorded, [&] { return new weir_event{c::stream_of(stream).record()}; });
}

weir_status weir_stream_wait_event(weir_stream* stream, const weir_event* point) {
  return c::attempt([&] { c::stream_of(stream).wait(c::event_of(point)); });
}

void weir_event_destroy(weir_event* point) {
  delete point;
}

weir_status weir_event_done(const weir_event* point, int* done) {
  return c::produce(done, [&] { return c::event_of(point).done() ? 1 : 0; });
}

weir_status weir_event_synchronize(const weir_event* point) {
  return c::attempt([&] { c::event_of(point).synchronize(); });
}

weir_status weir_event_adopt(weir_device* device, const void* native, uint64_t value,
                             weir_event** adopted) {
  return c::produce(adopted, [&] {
    const weir::device& owner = c::device_of(device);
    const auto adopt = c::native_function(weir::detail::access::state(owner),
                                          &c::natives::adopt_event, "adopt an event");
    return new weir_event{adopt(owner, const_cast<void*>(native), value)};
  });
}

weir_status weir_event_to_native(weir_device* device, const weir_event* point, void* native,
                                 uint64_t value) {
  return c::attempt([&] {
    const weir::device& owner = c::device_of(device);
    c::native_function(weir::detail::access::state(owner), &c::natives::native_event,
                       "make a native event")(owner, c::event_of(point), native, value);
  });
}

weir_status weir_event_send(int socket, const weir_event* point) {
  return c::attempt([&] { weir::send(socket, c::event_of(point)); });
}

weir_status weir_event_receive(int socket, weir_event** received) {
  return c::produce(received, [&] { return new weir_event{weir::receive_event(socket)}; });
}

weir_status weir_graph_memory_create(weir_graph_memory** created) {
  return c::produce(created, [] { return new weir_graph_memory; });
}

void weir_graph_memory_destroy(weir_graph_memory* memory) {
  delete memory;
}

weir_status weir_capture_declare(weir_stream* captured, const weir_graph_memory* shared,
                                 weir_capture** declared) {
  return c::produce(declared, [&] {
    const weir::stream& origin = c::stream_of(captured);
    return shared != nullptr ? new weir_capture{{origin, shared->memory}}
                             : new weir_capture{weir::cuda::capture_scope(origin)};
  });
}

void weir_capture_destroy(weir_capture* capture) {
  delete capture;
}
