#include "os/library.hpp"

#include <dlfcn.h>

namespace weir::detail {

shared_library::shared_library(const char* name) : handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is kept for each thread
  if (handle_ == nullptr) failure_ = dlerror();
}

void* shared_library::find(const char* symbol) const {
  return dlsym(handle_, symbol);
}

}  // namespace weir::detail
