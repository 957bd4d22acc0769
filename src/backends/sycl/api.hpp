#pragma once

#include <memory>
#include <string>
#include <utility>

#include <sycl/sycl.hpp>

#include <weir/error.hpp>

#include "device/backend_kind.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {

/// Gives what `call` does, and turns SYCL's exceptions into `weir::error`.
template <class Call>
auto sycl_call(const char* what, Call call) {
  use_driver(backend_kind::sycl);
  try {
    return call();
  } catch (const ::sycl::exception& failure) {
    throw error(std::string("SYCL: ") + what + " failed: " + failure.what());
  }
}

/// A copy of a SYCL object that is never destroyed once the driver is gone.
template <class Object>
std::shared_ptr<Object> sycl_hold(Object object) {
  return {new Object(std::move(object)), [](Object* held) {
            if (driver_is_gone(backend_kind::sycl))
              return keep_until_exit({std::shared_ptr<void>(), held});
            delete held;
          }};
}

}  // namespace weir::detail
