// The kernels of weir, its tests and its examples, compiled for the host. That says nothing of what
// nvcc makes of them.

#include "standin/twins.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <tuple>
#include <vector>

#include "standin/dialect.hpp"
// The kernels need it.
#include "clusters/seeds.cu"
#include "cuda/kernels.cu"
#include "image_pipeline/filters.cu"
#include "neighbour_list/cells.cu"
#include "poseidon/cuda/kernels.cu"
#undef WEIR_FUNCTION  // the scans have their own
#include "renderer/shade.cu"
#include "scan/cuda/kernels.cu"
#include "scan/own_kernels.cu"

namespace weir::standin {
namespace {

template <class Visit>
void for_each_index(const lane_index& size, lane_index& index, const Visit& visit) {
  for (index.z = 0; index.z < size.z; ++index.z) {
    for (index.y = 0; index.y < size.y; ++index.y) {
      for (index.x = 0; index.x < size.x; ++index.x) visit();
    }
  }
}

template <class T>
T argument(const void* given, command& launch, bool& legal, bool takes_null) {
  if constexpr (std::is_pointer_v<T>) {
    CUdeviceptr address = 0;
    std::memcpy(&address, given, sizeof(address));
    if (address == 0 && takes_null) return nullptr;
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

void run_lane_by_lane(const std::function<void()>& kernel) {
  for_each_index(gridDim, blockIdx, [&] { for_each_index(blockDim, threadIdx, kernel); });
}

using runner = void (*)(const std::function<void()>&);

template <class... Parameters>
twin twin_for(void (*kernel)(Parameters...), runner run, bool takes_null) {
  return [=](const launch_shape& shape, void** given) {
    command launch;
    bool legal = true;
    const auto next = [&] { return *given++; };
    const std::tuple<Parameters...> values{
        argument<Parameters>(next(), launch, legal, takes_null)...};
    if (!legal) return launch;
    launch.run = [=] {
      gridDim = {shape.grid[0], shape.grid[1], shape.grid[2]};
      blockDim = {shape.block[0], shape.block[1], shape.block[2]};
      constexpr unsigned untouched = 0xDEAD'BEEF;
      const std::size_t words = shape.shared_bytes / sizeof(unsigned);
      std::vector<unsigned> shared(2 * words, untouched);
      dynamic_shared = shared.data();
      run([&] { std::apply(kernel, values); });
      const std::span beyond = std::span(shared).last(words);
      if (std::any_of(beyond.begin(), beyond.end(),
                      [](unsigned each) { return each != untouched; }))
        __trap();
    };
    return launch;
  };
}

}  // namespace

// Lane by lane suits only kernels without barriers. weir's own take null for what they do not use.
#define PLAIN(kernel) \
  { #kernel, twin_for(kernel, run_lane_by_lane, false) }
#define FIBERS(kernel) \
  { #kernel, twin_for(kernel, run_in_fibers, true) }

const std::map<std::string, twin>& twins() {
  using detail::cuda_select::weir_select;
  using detail::poseidon_scalar::weir_poseidon_add;
  using detail::poseidon_scalar::weir_poseidon_hash;
  // clang-format off
  static const auto* const all = new std::map<std::string, twin>{
      PLAIN(add_up), PLAIN(deep), PLAIN(shallow), PLAIN(shade),
      PLAIN(filter_rows), PLAIN(filter_columns), PLAIN(laplace_columns),
      PLAIN(count_particles), PLAIN(scatter_particles), PLAIN(mark_seeds), PLAIN(gather_clusters),
      {"weir_poseidon_hash", twin_for(weir_poseidon_hash, run_lane_by_lane, false)},
      {"weir_poseidon_add", twin_for(weir_poseidon_add, run_lane_by_lane, true)},
      FIBERS(weir_sum_u32), FIBERS(weir_sum_u64),
      FIBERS(weir_sum_f32), FIBERS(weir_sum_f64),
      FIBERS(weir_minimum_i32), FIBERS(weir_minimum_u32), FIBERS(weir_minimum_i64),
      FIBERS(weir_minimum_u64), FIBERS(weir_minimum_f32), FIBERS(weir_minimum_f64),
      FIBERS(weir_maximum_i32), FIBERS(weir_maximum_u32), FIBERS(weir_maximum_i64),
      FIBERS(weir_maximum_u64), FIBERS(weir_maximum_f32), FIBERS(weir_maximum_f64),
      FIBERS(weir_sum_u32_widening), FIBERS(weir_sum_u64_widening), FIBERS(weir_sum_f64_widening),
      FIBERS(weir_select),
      FIBERS(compose_1), FIBERS(compose_12), FIBERS(compose_16), FIBERS(compose_64),
  };
  // clang-format on
  return *all;
}

}  // namespace weir::standin
