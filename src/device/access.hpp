#pragma once

#include <memory>
#include <string>
#include <utility>

#include <weir/device.hpp>
#include <weir/error.hpp>

#include "device/backend.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// The one door between the public handles and what they hold.
struct access {
  template <class Handle>
  static auto& state(const Handle& handle) {
    return *handle.state_;
  }

  template <class Handle>
  static const auto& shared_state(const Handle& handle) {
    return handle.state_;
  }

  template <class Handle, class State>
  static void replace_state(Handle& handle, State state) {
    handle.state_ = std::move(state);
  }

  template <class Program>
  static const device& owner(const Program& kernels) {
    return kernels.owner_;
  }

  template <class Kernel>
  static void* handle(const Kernel& kernel) {
    return kernel.state_.get();
  }

  template <class Pool>
  static auto& sleeping(const Pool& owner) {
    return *owner.sleep_;
  }

  template <class Pool>
  static auto& spilling(const Pool& owner) {
    return *owner.spill_;
  }

  template <class Buffer>
  static auto& allocation_of(Buffer& owner) {
    return owner.held_;
  }

  template <class Handle, class State>
  static Handle make(State state) {
    Handle made;
    made.state_ = std::move(state);
    return made;
  }

  template <class Handle, class... Parts>
  static Handle construct(Parts&&... parts) {
    return Handle(std::forward<Parts>(parts)...);
  }

  /// The same bytes, seen through a view of their region.
  static span through(region* view, span memory) {
    memory.base_ = view;
    return memory;
  }

  /// A span that is a whole block.
  static span block_in(region* base, std::size_t offset, std::size_t bytes) {
    return {base, offset, bytes};
  }

  static device wrap(const std::shared_ptr<device_state>& state) {
    return device({state->share_default_pools(), state.get()});
  }

  /// The stream is closed when the last copy of the result is gone.
  static stream wrap(std::shared_ptr<stream_state> state) {
    stream_state* const raw = state.get();
    return stream({raw, [defaults = raw->device().share_default_pools(),
                         owner = std::move(state)](stream_state*) { owner->close(); }});
  }

  static adopted_memory wrap(std::shared_ptr<region> base, std::size_t bytes) {
    const span whole(base.get(), 0, bytes);
    return {std::move(base), whole};
  }

  static event event_at(std::shared_ptr<timeline> source, epoch point) {
    return {std::move(source), point};
  }

  static const timeline* source_of(const event& point) { return point.source_.get(); }

  static epoch epoch_of(const event& point) { return point.epoch_; }

  /// Whether it is known to be passed, without a question to any driver.
  static bool is_known_done(const event& point) {
    if (!point.source_) return true;
    const stream_state* const source = point.source_->as_stream();
    return source != nullptr && source->completed() >= point.epoch_;
  }

  static span span_at(const location& place) {
    return {place.base, place.block_offset, place.block_size, place.offset, place.size};
  }

  static location locate(const span& memory) {
    return {memory.base_, memory.block_offset_, memory.block_size_, memory.offset_, memory.size_};
  }
};

inline backend_kind backend_of(const device& owner) {
  return access::state(owner).backend();
}

/// Throws `weir::invalid_argument`: `what` belongs to `actual`, and `expected` was needed.
[[noreturn]] void refuse_device(const char* what, const device_state& actual,
                                const device_state& expected);

inline void check_device(const char* what, const device_state& actual,
                         const device_state& expected) {
  if (&actual != &expected) refuse_device(what, actual, expected);
}

/// A new stream that has nothing to do but wait for `point`. A native event made on it is at that.
inline stream stream_behind(const device& owner, const event& point) {
  if (const auto* const source = access::source_of(point);
      source != nullptr && source->is_captured_point())
    throw invalid_argument("an event from a capture has no native form");
  const stream made = owner.make_stream();
  made.wait(point);
  return made;
}

/// For a stream that is the program's, or that waits for a native event.
inline stream as_adopted(const stream& made) {
  access::state(made).note_adopted();
  return made;
}

/// The first `bytes` of `memory`, checked for use on `on`.
location locate_on(const stream_state& on, const span& memory, std::size_t bytes);

/// Turns a device, stream or region of `owner` into the back end's own type, or refuses it.
template <class Native, class Common>
Native& as_native(Common& object, const device_state& owner, const char* backend) {
  use_driver(owner.backend());
  if (auto* native = dynamic_cast<Native*>(&object)) return *native;
  throw invalid_argument(std::string("weir::") + backend + " cannot work on " + owner.info().name);
}

template <class Native>
Native& as_native(const device& owner, const char* backend) {
  return as_native<Native>(access::state(owner), access::state(owner), backend);
}

template <class Native>
Native& as_native(const stream& on, const char* backend) {
  return as_native<Native>(access::state(on), access::state(on).device(), backend);
}

}  // namespace weir::detail
