#include "c/natives.hpp"

#include <weir/sycl.hpp>

#include "c/boundary.hpp"

namespace weir::detail::c {

const natives& sycl_natives() {
  static const natives all{
      .adopt_device =
          [](void* context, void* id) {
            return weir::sycl::adopt_context(
                given(static_cast<::sycl::context*>(context), "the SYCL context"),
                given(static_cast<::sycl::device*>(id), "the SYCL device"));
          },
      .adopt_stream =
          [](const device& owner, void* handle, stream_options options) {
            return weir::sycl::adopt_stream(
                owner, given(static_cast<::sycl::queue*>(handle), "the SYCL queue"), options);
          },
      .adopt_memory = weir::sycl::adopt_memory,
      .native_stream = [](const stream& on) -> std::shared_ptr<void> {
        return std::make_shared<::sycl::queue>(weir::sycl::native(on));
      },
      .native_memory =
          [](span memory) { return std::pair<void*, std::size_t>(weir::sycl::pointer(memory), 0); },
      .adopt_event =
          [](const device& owner, void* handle, std::uint64_t /*value*/) {
            return weir::sycl::adopt_event(
                owner, given(static_cast<::sycl::event*>(handle), "the SYCL event"));
          },
      .native_event =
          [](const device& owner, const event& point, void* handle, std::uint64_t /*value*/) {
            given(static_cast<::sycl::event*>(handle), "the SYCL event") =
                weir::sycl::native(owner, point);
          }};
  return all;
}

}  // namespace weir::detail::c
