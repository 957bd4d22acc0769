// The kernels of the tests and examples, run on the host one lane after another. That suits kernels
// without barriers, and says nothing of what nvcc makes of them.

#include "standin/twins.hpp"

#include <cstring>
#include <tuple>

namespace {

struct lane_index {
  unsigned x;
  unsigned y;
  unsigned z;
};

// Commands run under the machine's lock.
lane_index gridDim, blockDim, blockIdx, threadIdx;  // NOLINT(readability-isolate-declaration)

}  // namespace

#define __global__  // NOLINT(bugprone-reserved-identifier)
#include "cuda/kernels.cu"
#include "image_pipeline/filters.cu"
#include "renderer/shade.cu"

namespace weir::standin {
namespace {

template <class Visit>
void for_each_index(const lane_index& size, lane_index& index, Visit visit) {
  for (index.z = 0; index.z < size.z; ++index.z) {
    for (index.y = 0; index.y < size.y; ++index.y) {
      for (index.x = 0; index.x < size.x; ++index.x) visit();
    }
  }
}

template <class T>
T argument(const void* given, command& launch, bool& legal) {
  if constexpr (std::is_pointer_v<T>) {
    CUdeviceptr address = 0;
    std::memcpy(&address, given, sizeof(address));
    const auto found = resolve(address, 1);
    const bool hosts = found && found->where != residence::managed &&
                       reinterpret_cast<CUdeviceptr>(found->at) == address;
    legal &= found && !hosts;
    if (found) launch.touches.emplace_back(found->at, 1);
    return found ? reinterpret_cast<T>(found->at) : nullptr;
  } else {
    return *static_cast<const T*>(given);
  }
}

template <class... Parameters>
twin twin_for(void (*kernel)(Parameters...)) {
  return [kernel](const launch_shape& shape, void** given) {
    command launch;
    bool legal = true;
    const auto next = [&] { return *given++; };
    const std::tuple<Parameters...> values{argument<Parameters>(next(), launch, legal)...};
    if (!legal) return launch;
    launch.run = [=] {
      gridDim = {shape.grid[0], shape.grid[1], shape.grid[2]};
      blockDim = {shape.block[0], shape.block[1], shape.block[2]};
      for_each_index(gridDim, blockIdx, [&] {
        for_each_index(blockDim, threadIdx, [&] { std::apply(kernel, values); });
      });
    };
    return launch;
  };
}

}  // namespace

twin twin_of(std::string_view name) {
  if (name == "add_up") return twin_for(add_up);
  if (name == "deep") return twin_for(deep);
  if (name == "shallow") return twin_for(shallow);
  if (name == "shade") return twin_for(shade);
  if (name == "filter_rows") return twin_for(filter_rows);
  if (name == "filter_columns") return twin_for(filter_columns);
  if (name == "laplace_columns") return twin_for(laplace_columns);
  return nullptr;
}

}  // namespace weir::standin
