// Takes the place of engine.cpp where the compiler has no SYCL.

#include <weir/error.hpp>

#include "scan/builtin.hpp"

namespace weir::detail {

scan_handle load_builtin_on_sycl(const device& owner, builtin_scan /*which*/,
                                 kernel_shape /*shape*/) {
  throw error("this weir was built without SYCL, so it has no scans for " + owner.info().name);
}

}  // namespace weir::detail
