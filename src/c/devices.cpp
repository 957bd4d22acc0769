// Devices and streams.

#include <mutex>

#include "backends/backends.hpp"
#include "c/boundary.hpp"
#include "c/natives.hpp"
#include "device/access.hpp"

namespace c = weir::detail::c;

namespace {

weir::stream_options stream_options_from(const weir_stream_options* given, bool eager_by_default) {
  const weir_stream_options options = c::read_options(given);
  const auto fences = c::one_of(options.fences, 3, "a choice of fences");
  return {fences == WEIR_FENCES_DEFAULT ? eager_by_default : fences == WEIR_FENCES_EAGER,
          options.announced_captures != 0};
}

}  // namespace

weir_status weir_device_open(const char* name, weir_device** opened) {
  return c::produce(
      opened, [&] { return new weir_device{name != nullptr ? weir::open(name) : weir::open()}; });
}

weir_status weir_device_adopt(const char* back_end, const void* context, const void* id,
                              weir_device** adopted) {
  return c::produce(adopted, [&] {
    const std::string_view name = &c::given(back_end, "the back end's name");
    const auto backend = weir::detail::backend_named(name);
    const auto adopt = backend ? c::natives_of(*backend).adopt_device : nullptr;
    if (adopt == nullptr) c::refuse_native("adopt a device", name);
    return new weir_device{adopt(const_cast<void*>(context), const_cast<void*>(id))};
  });
}

void weir_device_destroy(weir_device* device) {
  delete device;
}

const char* weir_device_name(const weir_device* device) {
  return device != nullptr ? device->device.info().name.c_str() : "";
}

weir_status weir_device_usage(const weir_device* device, weir_memory_usage* usage) {
  return c::attempt([&] {
    const weir::memory_usage now = c::device_of(device).usage();
    c::write_report(usage, {0, now.capacity_bytes, now.kernel_stack_bytes, now.headroom_bytes,
                            now.pool_bytes, now.other_bytes, now.available_bytes});
  });
}

weir_status weir_device_set_headroom(weir_device* device, size_t bytes) {
  return c::attempt([&] { c::device_of(device).set_headroom(bytes); });
}

weir_status weir_device_reserve_stacks(weir_device* device, void* const* kernels, size_t count) {
  return c::attempt([&] {
    const weir::device& owner = c::device_of(device);
    c::native_function(weir::detail::access::state(owner), &c::natives::reserve_stacks,
                       "reserve stacks")(owner,
                                         c::array_at(kernels, count, "the array of kernels"));
  });
}

weir_status weir_stream_create(weir_device* device, const weir_stream_options* options,
                               weir_stream** created) {
  return c::produce(created, [&] {
    return new weir_stream{c::device_of(device).make_stream(stream_options_from(options, false))};
  });
}

weir_status weir_stream_adopt(weir_device* device, const void* native,
                              const weir_stream_options* options, weir_stream** adopted) {
  return c::produce(adopted, [&] {
    const weir::device& owner = c::device_of(device);
    const weir::detail::device_state& state = weir::detail::access::state(owner);
    const auto adopt = c::native_function(state, &c::natives::adopt_stream, "adopt a stream");
    return new weir_stream{
        adopt(owner, const_cast<void*>(native),
              stream_options_from(options, c::natives_of(state.backend()).adopts_eagerly))};
  });
}

void weir_stream_destroy(weir_stream* stream) {
  delete stream;
}

weir_status weir_stream_native(weir_stream* stream, void** native) {
  return c::produce(native, [&] {
    const weir::stream& on = c::stream_of(stream);
    auto found = c::native_function(weir::detail::access::state(on).device(),
                                    &c::natives::native_stream, "give a stream's handle")(on);
    if (found.use_count() == 0) return found.get();
    static weir::detail::long_lock keeping;
    const std::lock_guard lock(keeping);
    if (!stream->native) stream->native = std::move(found);
    return stream->native.get();
  });
}

weir_status weir_stream_upload(weir_stream* stream, weir_span to, const void* from, size_t bytes) {
  return c::attempt([&] {
    c::stream_of(stream).upload(c::from_c(to), c::array_at(static_cast<const std::byte*>(from),
                                                           bytes, "the host's memory"));
  });
}

weir_status weir_stream_download(weir_stream* stream, void* to, weir_span from, size_t bytes) {
  return c::attempt([&] {
    c::stream_of(stream).download(
        c::array_at(static_cast<std::byte*>(to), bytes, "the host's memory"), c::from_c(from));
  });
}

weir_status weir_stream_copy(weir_stream* stream, weir_span to, weir_span from) {
  return c::attempt([&] { c::stream_of(stream).copy(c::from_c(to), c::from_c(from)); });
}

weir_status weir_stream_fill(weir_stream* stream, weir_span to, uint8_t value) {
  return c::attempt([&] { c::stream_of(stream).fill(c::from_c(to), value); });
}

weir_status weir_stream_wait(weir_stream* stream, weir_stream* other) {
  return c::attempt([&] { c::stream_of(stream).wait(c::stream_of(other).record()); });
}

weir_status weir_stream_synchronize(weir_stream* stream) {
  return c::attempt([&] { c::stream_of(stream).synchronize(); });
}
