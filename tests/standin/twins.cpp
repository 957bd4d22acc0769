// The kernels of weir, its tests and its examples, compiled for the host. That says nothing of what
// nvcc makes of them.

#include "standin/twins.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <tuple>
#include <vector>

#include "standin/dialect.hpp"

namespace {

/// It runs so fast that a kernel which waits for it ends within a few turns.
long long clock64() {
  static long long cycles = 0;
  return cycles += 10'000'000;
}

}  // namespace

// The kernels need those.
#include "portable.h"
// The examples' headers need that.
#include "clusters/seeds.h"
#include "image_pipeline/filters.h"
#include "neighbour_list/cells.h"
#include "renderer/shade.h"
// Their kernels need those.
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

/// Aligned for any type.
struct alignas(64) value {
  std::array<std::byte, 128> bytes;
};

/// False unless it is an address that the device may use.
bool translate(value& pointer, command& launch, bool takes_null) {
  CUdeviceptr address = 0;
  std::memcpy(&address, &pointer, sizeof(address));
  if (address == 0) return takes_null;
  const auto found = resolve(address, 1);
  if (!found) return false;
  launch.touches.emplace_back(found->at, 1);
  std::memcpy(&pointer, &found->at, sizeof(found->at));
  return found->where == residence::managed || reinterpret_cast<CUdeviceptr>(found->at) != address;
}

void run_kernel(const host_kernel& kernel, const launch_shape& shape, std::vector<value> values) {
  gridDim = {shape.grid[0], shape.grid[1], shape.grid[2]};
  blockDim = {shape.block[0], shape.block[1], shape.block[2]};
  constexpr unsigned untouched = 0xDEAD'BEEF;
  const std::size_t words = shape.shared_bytes / sizeof(unsigned);
  std::vector<unsigned> shared(2 * words, untouched);
  dynamic_shared = shared.data();
  std::vector<void*> addresses;
  addresses.reserve(values.size());
  for (value& each : values) addresses.push_back(&each);
  const auto one_lane = [&] { kernel.call(addresses.data()); };
  if (kernel.has_barriers) {
    run_in_fibers(one_lane, kernel.warp_lanes, kernel.resident_blocks);
  } else {
    for_each_index(gridDim, blockIdx, [&] { for_each_index(blockDim, threadIdx, one_lane); });
  }
  const std::span beyond = std::span(shared).last(words);
  if (std::any_of(beyond.begin(), beyond.end(), [](unsigned each) { return each != untouched; }))
    __trap();
}

template <class... Parameters>
twin twin_for(void (*kernel)(Parameters...), bool has_barriers, bool takes_null) {
  const auto call = [kernel](void* const* values) {
    const auto next = [&] { return *values++; };
    std::apply(kernel, std::tuple<Parameters...>{*static_cast<const Parameters*>(next())...});
  };
  return twin_of(
      {{{sizeof(Parameters), std::is_pointer_v<Parameters>}...}, call, has_barriers, takes_null});
}

}  // namespace

twin twin_of(host_kernel kernel) {
  return [kernel = std::move(kernel)](const launch_shape& shape, void** given) {
    command launch;
    std::vector<value> values(kernel.parameters.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&values[i], given[i], kernel.parameters[i].bytes);
      if (kernel.parameters[i].is_pointer && !translate(values[i], launch, kernel.takes_null))
        return launch;
    }
    launch.run = [=] { run_kernel(kernel, shape, values); };
    return launch;
  };
}

const lane_view& view_of_the_lane() {
  static const lane_view view{&gridDim,   &blockDim,       &blockIdx,
                              &threadIdx, &dynamic_shared, meet_block};
  return view;
}

// Lane by lane suits only kernels without barriers. weir's own take null for what they do not use.
#define PLAIN(kernel) \
  { #kernel, twin_for(kernel, false, false) }
#define FIBERS(kernel) \
  { #kernel, twin_for(kernel, true, true) }

const std::map<std::string, twin>& twins() {
  using detail::cuda_select::weir_select;
  using detail::poseidon_scalar::weir_poseidon_add;
  using detail::poseidon_scalar::weir_poseidon_hash;
  // clang-format off
  static const auto* const all = new std::map<std::string, twin>{
      PLAIN(add_up), PLAIN(deep), PLAIN(shallow), PLAIN(number_words), PLAIN(keep_busy), PLAIN(shade),
      PLAIN(filter_rows), PLAIN(filter_columns), PLAIN(laplace_columns),
      PLAIN(count_particles), PLAIN(scatter_particles), PLAIN(mark_seeds), PLAIN(gather_clusters),
      {"weir_poseidon_hash", twin_for(weir_poseidon_hash, false, false)},
      {"weir_poseidon_add", twin_for(weir_poseidon_add, false, true)},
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
