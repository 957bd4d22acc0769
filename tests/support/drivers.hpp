// The drivers' own functions, found at run time so that the tests start on any machine.
#pragma once

#include <dlfcn.h>

#include "standin/control.hpp"

#define OPENCL(name) driver_function<decltype(name)>("libOpenCL.so.1", #name)

namespace weir::test {

/// Null if the library or the function is missing.
template <class Function>
Function* driver_function(const char* library, const char* name) {
  void* const opened = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  return opened != nullptr ? reinterpret_cast<Function*>(dlsym(opened, name)) : nullptr;
}

/// Null with a real CUDA driver, or none.
inline standin::control* stand_in() {
  auto* const find = driver_function<standin::control*()>("libcuda.so.1", "weir_standin_control");
  return find != nullptr ? find() : nullptr;
}

}  // namespace weir::test
