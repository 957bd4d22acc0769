// What the other tests need from SYCL, so that they compile without it.

#include <future>

#include <weir/sycl_scan.hpp>

#include "scan/items.hpp"
#include "support/sycl.hpp"

namespace weir::test {

std::function<void()> hold_sycl_stream(const stream& held) {
  const auto promise = std::make_shared<std::promise<void>>();
  sycl::native(held).submit([opened = promise->get_future().share()](::sycl::handler& command) {
    command.host_task([opened] { opened.wait(); });
  });
  return [promise] { promise->set_value(); };
}

detail::scan_handle load_compose_on_sycl(const device& owner, std::size_t item_bytes,
                                         detail::kernel_shape shape) {
  const auto load = [&]<class T>(T) {
    return detail::load_sycl_scan(owner, detail::sycl_kernels_for<T>(compose()), shape);
  };
  if (item_bytes == sizeof(matrix)) return load(matrix());
  if (item_bytes == sizeof(odd_sized)) return load(odd_sized());
  return item_bytes == sizeof(largest) ? load(largest()) : load(std::uint8_t());
}

event through_a_sycl_event(const device& owner, const event& point) {
  return sycl::adopt_event(owner, sycl::native(owner, point));
}

std::pair<std::shared_ptr<void>, std::shared_ptr<void>> new_sycl_context(const device& like) {
  const auto id = std::make_shared<::sycl::device>(sycl::native(like));
  return {std::make_shared<::sycl::context>(*id), id};
}

}  // namespace weir::test
