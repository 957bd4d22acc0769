// What the registry needs from each back end.
//
// Beyond the contracts of its base classes, a back end keeps these rules:
//
// - It opens its driver at run time, and throws `weir::error` with the reason if that is missing.
// - It gives null for a lack of memory, and throws for any other failure.
// - Its destructors make no driver call once `driver_is_gone`.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include <weir/device.hpp>

#include "device/backend_kind.hpp"

namespace weir::detail {

struct listed_device {
  device_info info;
  bool is_gpu = false;
};

/// The back end that a name such as `cuda` or `cuda:1` starts with.
std::optional<backend_kind> backend_named(std::string_view name);

// `list_*` throws `weir::error` with the reason if the back end has no device. `open_*` takes a
// position in that list.

std::vector<listed_device> list_cpu();
device open_cpu(std::size_t index);

std::vector<listed_device> list_sim();
device open_sim(std::size_t index);

std::vector<listed_device> list_cuda();
device open_cuda(std::size_t index);

std::vector<listed_device> list_hip();
device open_hip(std::size_t index);

std::vector<listed_device> list_metal();
device open_metal(std::size_t index);

std::vector<listed_device> list_opencl();
device open_opencl(std::size_t index);

std::vector<listed_device> list_sycl();
device open_sycl(std::size_t index);

}  // namespace weir::detail
