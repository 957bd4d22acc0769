// Takes the place of this back end where the compiler has no SYCL.

#include <weir/error.hpp>

#include "backends/backends.hpp"

namespace weir::detail {
namespace {

constexpr const char* built_without_sycl = "this weir was built by a compiler without SYCL";

}  // namespace

std::vector<listed_device> list_sycl() {
  throw error(built_without_sycl);
}

device open_sycl(std::size_t /*index*/) {
  throw error(built_without_sycl);
}

}  // namespace weir::detail
