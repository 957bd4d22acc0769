// Finding and opening the machine's SYCL devices.

#include <algorithm>

#include "backends/backends.hpp"
#include "backends/sycl/device.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"

namespace weir::detail {
namespace {

bool has_usm(const ::sycl::device& id) {
  return id.has(::sycl::aspect::usm_device_allocations) &&
         id.has(::sycl::aspect::usm_host_allocations);
}

/// GPUs first.
std::vector<::sycl::device> find_usm_devices() {
  std::vector<::sycl::device> ids = ::sycl::device::get_devices();
  std::erase_if(ids, [](const auto& id) { return !has_usm(id); });
  std::stable_partition(ids.begin(), ids.end(), [](const auto& id) { return id.is_gpu(); });
  return ids;
}

std::string sycl_name_at(std::size_t index) {
  return "sycl:" + std::to_string(index);
}

::sycl::context default_context(const ::sycl::device& id) {
  return ::sycl::queue(id).get_context();
}

device open_in_context(const ::sycl::context& context, const ::sycl::device& id) {
  // A hash is the address of the object behind the handle, which the device keeps alive.
  const std::pair key{std::hash<::sycl::context>()(context), std::hash<::sycl::device>()(id)};
  using cache = weak_cache<std::pair<std::size_t, std::size_t>, sycl_device>;
  return access::wrap(cache::instance().find_or(key, [&] {
    const std::vector<::sycl::device> ids = find_usm_devices();
    const auto index =
        static_cast<std::size_t>(std::find(ids.begin(), ids.end(), id) - ids.begin());
    const bool listed = index != ids.size() && context == default_context(id);
    return std::make_shared<sycl_device>(listed ? sycl_name_at(index) : "sycl (adopted)", context,
                                         id);
  }));
}

}  // namespace

std::vector<listed_device> list_sycl() {
  return sycl_call("listing the devices", [] {
    std::vector<listed_device> listed;
    for (const ::sycl::device& id : find_usm_devices()) {
      listed.push_back({describe_sycl(sycl_name_at(listed.size()), id), id.is_gpu()});
    }
    if (listed.empty()) throw error("the SYCL runtime reports no device with USM");
    return listed;
  });
}

device open_sycl(std::size_t index) {
  return sycl_call("opening a device", [&] {
    const ::sycl::device id = find_usm_devices().at(index);
    return open_in_context(default_context(id), id);
  });
}

device adopt_sycl_context(const ::sycl::context& context, const ::sycl::device& id) {
  return sycl_call("adopting a context", [&] {
    const std::vector<::sycl::device> ids = context.get_devices();
    if (std::find(ids.begin(), ids.end(), id) == ids.end()) {
      throw invalid_argument("cannot adopt a device that is not in the context");
    }
    if (!has_usm(id)) throw invalid_argument("cannot adopt a SYCL device without USM");
    return open_in_context(context, id);
  });
}

}  // namespace weir::detail
