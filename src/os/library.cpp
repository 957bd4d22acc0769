#include "os/library.hpp"

#include <dlfcn.h>

namespace weir::detail {

shared_library::shared_library(const char* name, const char* sign)
    : is_in_the_process_(sign != nullptr && dlsym(RTLD_DEFAULT, sign) != nullptr),
      handle_(dlopen(name, RTLD_NOW | RTLD_LOCAL)) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the message is kept for each thread
  if (handle_ == nullptr && !is_in_the_process_) failure_ = dlerror();
}

void* shared_library::find(const char* symbol) const {
  void* const present = is_in_the_process_ ? dlsym(RTLD_DEFAULT, symbol) : nullptr;
  return present != nullptr || handle_ == nullptr ? present : dlsym(handle_, symbol);
}

}  // namespace weir::detail
