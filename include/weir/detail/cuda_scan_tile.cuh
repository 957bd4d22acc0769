// One block's part of a scan. Not for users.
//
// A warp holds rows of 32 packs, one pack in each lane. So loads and stores are 16 bytes wide and
// coalesced, and the items never pass through shared memory.
#pragma once

#include <cstdint>
#include <type_traits>

#include <weir/detail/cuda_look_back.cuh>

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not for device code
namespace weir::detail {

__device__ inline unsigned long long cuda_true_count(const cuda_scan_values& given,
                                                     const void* counted) {
  if (given.counted_bytes == 0) return given.count;
  const unsigned long long found = given.counted_bytes == 4
                                       ? *static_cast<const unsigned*>(counted)
                                       : *static_cast<const unsigned long long*>(counted);
  return found < given.count ? found : given.count;
}

/// With `Widens`, the input is narrower than the items.
template <class T, class Combine, bool Widens>
struct cuda_scan_block {
  /// What the items so far come to, if there were any.
  struct prefix {
    T value;
    bool known;

    [[nodiscard]] __device__ T then(const T& next) const {
      return known ? Combine()(value, next) : next;
    }
  };

  const void* in;
  T* out;
  T* total;
  unsigned long long count;
  scan_mode mode;
  scan_input input;
  cuda_scan_shared<T>& shared;

  /// Without a workspace there is one block, which scans the tiles in turn.
  // NOLINTNEXTLINE(readability-non-const-parameter): the look-back writes to it
  __device__ void run(unsigned long long* workspace, prefix carry) const {
    using look_back = cuda_look_back<T, Combine>;
    const look_back others(workspace, shared);
    if (count == 0 && total != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *total = carry.value;
    unsigned tile = workspace != nullptr ? others.take_tile() : 0;
    for (; std::size_t{tile} * tile_items < count; ++tile) {
      const std::size_t first = std::size_t{tile} * tile_items;
      pack held[rows]{};
      load(first, held);
      const T warp_total = scan_in_warp(held);
      if (lane() == 0) shared.warp_totals[warp()] = warp_total;
      __syncthreads();
      const T tile_total = total_of_warps(cuda_scan_warps);
      if (workspace != nullptr && tile != 0) {
        carry = {others.all_before(tile, tile_total), true};
      } else if (workspace != nullptr && threadIdx.x == 0) {
        others.post(0, look_back::through, carry.then(tile_total));
      }
      finish(first, held, warp() == 0 ? carry : prefix{carry.then(total_of_warps(warp())), true});
      if (workspace != nullptr) return;
      carry = {carry.then(tile_total), true};
      __syncthreads();
    }
  }

 private:
  static constexpr unsigned pack_items = cuda_tile(sizeof(T)).pack_items;
  static constexpr unsigned rows = cuda_tile(sizeof(T)).rows;
  static constexpr unsigned tile_items = cuda_tile(sizeof(T)).items();

  template <class Item>
  struct alignas(16 % sizeof(Item) == 0 ? pack_items * sizeof(Item) : alignof(Item)) pack_of {
    Item item[pack_items];
  };
  using pack = pack_of<T>;

  __device__ static unsigned lane() { return threadIdx.x % cuda_warp_lanes; }
  __device__ static unsigned warp() { return threadIdx.x / cuda_warp_lanes; }

  /// Where this lane's pack of a row starts in the tile.
  __device__ static unsigned start_of(unsigned row) {
    return ((warp() * rows + row) * cuda_warp_lanes + lane()) * pack_items;
  }

  __device__ static T from_lane(const T& value, unsigned source) {
    auto words = cuda_words<T>::of(value);
    for (unsigned& word : words.word) {
      word = __shfl_sync(cuda_whole_warp, word, static_cast<int>(source % cuda_warp_lanes));
    }
    return words.value();
  }

  __device__ static T from_below(const T& value, unsigned distance) {
    auto words = cuda_words<T>::of(value);
    for (unsigned& word : words.word) word = __shfl_up_sync(cuda_whole_warp, word, distance);
    return words.value();
  }

  [[nodiscard]] __device__ unsigned valid_items(std::size_t first) const {
    return count - first < tile_items ? static_cast<unsigned>(count - first) : tile_items;
  }

  template <class Pack>
  [[nodiscard]] __device__ bool moves_packs(const void* items, std::size_t first) const {
    return valid_items(first) == tile_items &&
           reinterpret_cast<std::uintptr_t>(items) % alignof(Pack) == 0;
  }

  __device__ void load(std::size_t first, pack (&held)[rows]) const {
    if constexpr (!Widens) {
      load_as<T>(first, held);
    } else if constexpr (std::is_floating_point_v<T>) {
      load_as<float>(first, held);
    } else {
      if (input == u8_input) load_as<std::uint8_t>(first, held);
      if (input == i8_input) load_as<std::int8_t>(first, held);
      if (input == u16_input) load_as<std::uint16_t>(first, held);
      if (input == i16_input) load_as<std::int16_t>(first, held);
      if constexpr (sizeof(T) == 8) {
        if (input == u32_input) load_as<std::uint32_t>(first, held);
        if (input == i32_input) load_as<std::int32_t>(first, held);
      }
    }
  }

  template <class Input>
  __device__ static T widened(Input item) {
    return static_cast<T>(item);  // NOLINT(bugprone-signed-char-misuse): it is a number
  }

  /// Past the end, the last item stands in: it changes no result, and is one the operator accepts.
  template <class Input>
  __device__ void load_as(std::size_t first, pack (&held)[rows]) const {
    const Input* const items = static_cast<const Input*>(in) + first;
    if (moves_packs<pack_of<Input>>(in, first)) {
#pragma unroll
      for (unsigned r = 0; r < rows; ++r) {
        const auto row = *reinterpret_cast<const pack_of<Input>*>(items + start_of(r));
#pragma unroll
        for (unsigned k = 0; k < pack_items; ++k) held[r].item[k] = widened(row.item[k]);
      }
      return;
    }
    const unsigned last = valid_items(first) - 1;
#pragma unroll
    for (unsigned r = 0; r < rows; ++r) {
#pragma unroll
      for (unsigned k = 0; k < pack_items; ++k) {
        held[r].item[k] = widened(items[start_of(r) + k < last ? start_of(r) + k : last]);
      }
    }
  }

  /// Makes the warp's items inclusive, and gives their total.
  __device__ static T scan_in_warp(pack (&held)[rows]) {
    prefix earlier_rows{held[0].item[0], false};
#pragma unroll
    for (pack& row : held) {
#pragma unroll
      for (unsigned k = 1; k < pack_items; ++k) {
        row.item[k] = Combine()(row.item[k - 1], row.item[k]);
      }
      T sum = row.item[pack_items - 1];
#pragma unroll
      for (unsigned distance = 1; distance < cuda_warp_lanes; distance *= 2) {
        const T lower = from_below(sum, distance);
        if (lane() >= distance) sum = Combine()(lower, sum);
      }
      // Lane 0 gets the row's total.
      const T rotated = earlier_rows.then(from_lane(sum, lane() - 1));
      const prefix before = lane() == 0 ? earlier_rows : prefix{rotated, true};
#pragma unroll
      for (T& each : row.item) each = before.then(each);
      earlier_rows = {from_lane(rotated, 0), true};
    }
    return earlier_rows.value;
  }

  [[nodiscard]] __device__ T total_of_warps(unsigned warps) const {
    T sum = shared.warp_totals[0];
#pragma unroll
    for (unsigned i = 1; i < cuda_scan_warps; ++i) {
      if (i < warps) sum = Combine()(sum, shared.warp_totals[i]);
    }
    return sum;
  }

  __device__ void finish(std::size_t first, pack (&held)[rows], prefix before_warp) const {
    const unsigned valid = valid_items(first);
    const bool has_the_total = total != nullptr && first + valid == count;
    const bool whole = moves_packs<pack>(out, first);
    T last_row_end = before_warp.value;
#pragma unroll
    for (unsigned r = 0; r < rows; ++r) {
      pack row = held[r];
#pragma unroll
      for (T& each : row.item) each = before_warp.then(each);
      if (has_the_total && valid - 1 - start_of(r) < pack_items) {
#pragma unroll
        for (unsigned k = 0; k < pack_items; ++k) {
          if (start_of(r) + k < valid) *total = row.item[k];
        }
      }
      if (mode == exclusive_mode) {
        const T end = row.item[pack_items - 1];
#pragma unroll
        for (unsigned k = pack_items - 1; k != 0; --k) row.item[k] = row.item[k - 1];
        row.item[0] = from_lane(lane() == cuda_warp_lanes - 1 ? last_row_end : end, lane() - 1);
        last_row_end = end;
      }
      store(out + first, start_of(r), row, whole, valid);
    }
  }

  __device__ static void store(T* items, unsigned start, const pack& row, bool whole,
                               unsigned valid) {
    if (whole) {
      *reinterpret_cast<pack*>(items + start) = row;
      return;
    }
#pragma unroll
    for (unsigned k = 0; k < pack_items; ++k) {
      if (start + k < valid) items[start + k] = row.item[k];
    }
  }
};

}  // namespace weir::detail
// NOLINTEND(modernize-avoid-c-arrays)
