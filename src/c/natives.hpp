// Each back end's native side, without its types.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <weir/device.hpp>
#include <weir/error.hpp>

#include "device/backend.hpp"

namespace weir::detail::c {

/// What a back end lacks is null.
struct natives {
  device (*adopt_device)(void* context, void* id) = nullptr;
  stream (*adopt_stream)(const device& owner, void* handle, stream_options options) = nullptr;
  adopted_memory (*adopt_memory)(const device& owner, void* handle, std::size_t bytes) = nullptr;
  /// It owns the handle only if that is an object.
  std::shared_ptr<void> (*native_stream)(const stream& on) = nullptr;
  std::pair<void*, std::size_t> (*native_memory)(span memory) = nullptr;
  void (*reserve_stacks)(const device& owner, std::span<void* const> kernels) = nullptr;
  event (*adopt_event)(const device& owner, void* handle, std::uint64_t value) = nullptr;
  void (*native_event)(const device& owner, const event& point, void* handle,
                       std::uint64_t value) = nullptr;
  bool adopts_eagerly = false;
};

const natives& natives_of(backend_kind backend);
const natives& sycl_natives();

[[noreturn]] inline void refuse_native(const char* what, std::string_view where) {
  throw invalid_argument("weir cannot " + std::string(what) + " on \"" + std::string(where) + "\"");
}

template <class Function>
Function* native_function(const device_state& owner, Function* natives::*which, const char* what) {
  if (Function* const found = natives_of(owner.backend()).*which) return found;
  refuse_native(what, owner.info().name);
}

}  // namespace weir::detail::c
