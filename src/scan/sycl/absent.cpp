// Takes the place of engine.cpp and select.cpp where the compiler has no SYCL.

#include <weir/error.hpp>

#include "scan/builtin.hpp"
#include "scan/select_engine.hpp"

namespace weir::detail {

scan_handle load_builtin_on_sycl(const device& owner, builtin_scan /*which*/,
                                 kernel_shape /*shape*/) {
  throw error("this weir was built without SYCL, so it has no scans for " + owner.info().name);
}

select_handle load_select_on_sycl(const device& owner, kernel_shape /*shape*/) {
  throw error("this weir was built without SYCL, so it cannot select on " + owner.info().name);
}

}  // namespace weir::detail
