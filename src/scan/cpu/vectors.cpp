// The built-in operators in Highway, which includes this file once for each instruction set.

#include "scan/cpu/vectors.hpp"

#include <array>
#include <cstdint>
#include <limits>

#define WEIR_WITH_AVX_512
#include "core/vector_targets.hpp"
#include "os/compiler.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scan/cpu/vectors.cpp"
#include <hwy/foreach_target.h>
// This must come after it.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weir::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T, class Combine>
class vector_operator final : public host_operator {
  using tag = hn::CappedTag<T, 64 / sizeof(T)>;
  using vector = hn::Vec<tag>;
  static constexpr std::size_t lanes = hn::MaxLanes(tag());
  using partials = std::array<vector, 4>;
  static constexpr std::size_t round = 4 * lanes;

 public:
  [[nodiscard]] bool is_exact() const override { return std::is_integral_v<T>; }

  void reduce(const void* in, std::size_t count, void* result) const override {
    const T* const items = static_cast<const T*>(in);
    partials parts{neutral(), neutral(), neutral(), neutral()};
    std::size_t i = 0;
    for (; i + round <= count; i += round) {
      for (std::size_t k = 0; k < parts.size(); ++k)
        parts[k] = combine(parts[k], hn::LoadU(tag(), items + i + k * lanes));
    }
    *static_cast<T*>(result) = total_of(parts, items + i, count - i);
  }

  void scan(const stretch& items, void* carry) const override {
    T& running = *static_cast<T*>(carry);
    // Only floats are asked for this often, and they do it along the way.
    if (std::is_integral_v<T> && items.reduced != nullptr)
      reduce(items.in, items.count, items.reduced);
    const bool streams =
        items.past_the_caches && reinterpret_cast<std::uintptr_t>(items.out) % sizeof(vector) == 0;
    if (items.inclusive) {
      streams ? scan_as<true, true>(items, running) : scan_as<true, false>(items, running);
    } else {
      streams ? scan_as<false, true>(items, running) : scan_as<false, false>(items, running);
    }
  }

 private:
  static HWY_INLINE vector neutral() {
    using limits = std::numeric_limits<T>;
    constexpr T highest = limits::has_infinity ? limits::infinity() : limits::max();
    constexpr T lowest = limits::has_infinity ? -highest : limits::lowest();
    if (std::is_same_v<Combine, keep_least>) return hn::Set(tag(), highest);
    if (std::is_same_v<Combine, keep_greatest>) return hn::Set(tag(), lowest);
    return hn::Set(tag(), -T());  // adding +0 would change -0
  }

  static HWY_INLINE vector combine(vector left, vector right) {
    constexpr bool least = std::is_same_v<Combine, keep_least>;
    if constexpr (std::is_same_v<Combine, add_items>) {
      return hn::Add(left, right);
    } else if constexpr (std::is_floating_point_v<T>) {
      const auto better = least ? hn::Lt(right, left) : hn::Gt(right, left);
      return hn::IfThenElse(hn::Or(better, hn::IsNaN(right)), right, left);
    } else {
      return least ? hn::Min(left, right) : hn::Max(left, right);
    }
  }

  static HWY_INLINE T total_of(const partials& parts, const T* rest, std::size_t count) {
    vector all = neutral();
    finish<true>(begin(combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]))), all);
    T running = hn::GetLane(all);
    for (std::size_t i = 0; i < count; ++i) running = Combine()(running, rest[i]);
    return running;
  }

  // A vector is scanned in two stages, `begin` and `finish`. The `carry` has one value in all its
  // lanes, and only one operation depends on the last vector's.

#if HWY_TARGET == HWY_SCALAR
  static HWY_INLINE vector begin(vector items) {
    return items;
  }

  template <bool Inclusive>
  static HWY_INLINE vector finish(vector items, vector& carry) {
    const vector before = carry;
    carry = combine(carry, items);
    return Inclusive ? carry : before;
  }
#elif HWY_TARGET == HWY_AVX3
  /// Moves all lanes up, and fills the lowest with the highest of `below`.
  template <int Bytes>
  static HWY_INLINE vector slid(vector items, vector below) {
    const hn::Repartition<std::uint32_t, tag> words;
    return hn::BitCast(tag(), hn::Vec<decltype(words)>{_mm512_maskz_alignr_epi32(
                                  0xffff, hn::BitCast(words, items).raw,
                                  hn::BitCast(words, below).raw, 16 - Bytes / 4)});
  }

  static HWY_INLINE vector last_lane(vector items) {
    return hn::TableLookupLanes(
        items, hn::IndicesFromVec(tag(), hn::Set(hn::RebindToSigned<tag>(), lanes - 1)));
  }

  static HWY_INLINE vector begin(vector items) {
    if constexpr (sizeof(T) == 4) items = combine(slid<4>(items, neutral()), items);
    items = combine(slid<8>(items, neutral()), items);
    return combine(slid<16>(items, neutral()), items);
  }

  template <bool Inclusive>
  static HWY_INLINE vector finish(vector items, vector& carry) {
    items = combine(slid<32>(items, neutral()), items);
    const vector before = carry;
    carry = combine(carry, last_lane(items));
    return combine(before, Inclusive ? items : slid<sizeof(T)>(items, neutral()));
  }

  /// Each lane adds the vector's worth of items that ends there to what it had, so nothing is
  /// broadcast. In floats, the lanes would drift apart. Rounds overlap as in `scan_rounds`.
  template <bool Inclusive, bool Streams>
  static HWY_INLINE std::size_t scan_integers(const T* in, T* out, std::size_t count,
                                              vector& carry) {
    if (count < round) return 0;
    partials below{neutral(), neutral(), neutral(), neutral()};
    const auto start = [&](std::size_t at) HWY_ATTR {
      vector window = hn::LoadU(tag(), in + at);
      if constexpr (sizeof(T) == 4) window = widen_window<4>(window, below[0]);
      return widen_window<8>(window, below[1]);
    };
    const auto end = [&](vector window, std::size_t at) HWY_ATTR {
      const vector before = carry;
      carry = combine(carry, widen_window<32>(widen_window<16>(window, below[2]), below[3]));
      store<Streams>(Inclusive ? carry : slid<sizeof(T)>(carry, before), out + at);
    };
    partials ahead{start(0), start(lanes), start(2 * lanes), start(3 * lanes)};
    std::size_t i = 0;
    for (; i + 2 * round <= count; i += round) {
      WEIR_UNROLL_BY(4)
      for (std::size_t k = 0; k < ahead.size(); ++k) {
        const vector begun = ahead[k];
        ahead[k] = start(i + round + k * lanes);
        end(begun, i + k * lanes);
      }
    }
    WEIR_UNROLL_BY(4)
    for (std::size_t k = 0; k < ahead.size(); ++k) end(ahead[k], i + k * lanes);
    carry = last_lane(carry);
    return i + round;
  }

  template <int Bytes>
  static HWY_INLINE vector widen_window(vector window, vector& below) {
    const vector wider = combine(slid<Bytes>(window, below), window);
    below = window;
    return wider;
  }
#else
  /// Moves the lanes of each block up.
  template <int Bytes>
  static HWY_INLINE vector shifted(vector items) {
    return hn::CombineShiftRightBytes<16 - Bytes>(tag(), items, neutral());
  }

  /// Scans each block of 16 bytes by itself.
  static HWY_INLINE vector begin(vector items) {
    if constexpr (sizeof(T) == 4) items = combine(shifted<4>(items), items);
    return combine(shifted<8>(items), items);
  }

  /// Gives each block's total in all its lanes.
  template <bool Inclusive>
  static HWY_INLINE vector end_blocks(vector& items) {
    const vector totals = hn::Broadcast<16 / sizeof(T) - 1>(items);
    if constexpr (!Inclusive) items = shifted<sizeof(T)>(items);
    return totals;
  }

  template <bool Inclusive>
  static HWY_INLINE vector finish(vector items, vector& carry) {
    vector total = end_blocks<Inclusive>(items);
    if constexpr (lanes * sizeof(T) == 32) {
      const vector swapped = hn::ConcatLowerUpper(tag(), total, total);
      items = combine(hn::ConcatUpperLower(tag(), swapped, neutral()), items);
      // Which of two equal zeros is kept depends on their order, but a sum does not.
      total = std::is_same_v<Combine, add_items>
                  ? combine(total, swapped)
                  : combine(hn::ConcatUpperLower(tag(), swapped, total),
                            hn::ConcatUpperLower(tag(), total, swapped));
    }
    items = combine(carry, items);
    carry = combine(carry, total);
    return items;
  }

  /// With a carry for each block, only one value crosses between them. In floats, the two carries
  /// would drift apart.
  template <bool Inclusive, bool Streams>
  static HWY_INLINE std::size_t scan_integers(const T* in, T* out, std::size_t count,
                                              vector& carry) {
    vector last = neutral();
    std::size_t i = 0;
    WEIR_UNROLL_BY(4)
    for (; i + lanes <= count; i += lanes) {
      vector own = begin(hn::LoadU(tag(), in + i));
      const vector totals = end_blocks<Inclusive>(own);
      carry = combine(carry, combine(last, hn::ConcatLowerUpper(tag(), totals, last)));
      last = totals;
      store<Streams>(combine(carry, own), out + i);
    }
    carry = combine(carry, last);
    carry = hn::ConcatUpperUpper(tag(), carry, carry);
    return i;
  }
#endif

  template <bool Streams>
  static HWY_INLINE void store(vector items, T* to) {
    Streams ? hn::Stream(items, tag(), to) : hn::StoreU(items, tag(), to);
  }

  /// Scans the whole rounds, and shows each vector to `note(k, own)`. A round is begun while the
  /// one before is finished: the processor does not look far enough ahead to overlap them itself.
  template <bool Inclusive, bool Streams, class Note>
  static HWY_INLINE std::size_t scan_rounds(const T* in, T* out, std::size_t count, vector& carry,
                                            Note note) {
    if (count < round) return 0;
    const auto start = [&](std::size_t first, std::size_t k) HWY_ATTR {
      const vector own = hn::LoadU(tag(), in + first + k * lanes);
      note(k, own);
      return begin(own);
    };
    partials ahead{start(0, 0), start(0, 1), start(0, 2), start(0, 3)};
    std::size_t i = 0;
    for (; i + 2 * round <= count; i += round) {
      WEIR_UNROLL_BY(4)
      for (std::size_t k = 0; k < ahead.size(); ++k) {
        const vector begun = ahead[k];
        ahead[k] = start(i + round, k);
        store<Streams>(finish<Inclusive>(begun, carry), out + i + k * lanes);
      }
    }
    WEIR_UNROLL_BY(4)
    for (std::size_t k = 0; k < ahead.size(); ++k)
      store<Streams>(finish<Inclusive>(ahead[k], carry), out + i + k * lanes);
    return i + round;
  }

  template <bool Inclusive, bool Streams>
  static void scan_as(const stretch& items, T& running) {
    const T* const in = static_cast<const T*>(items.in);
    T* const out = static_cast<T*>(items.out);
    const std::size_t count = items.count;
    vector carry = hn::Set(tag(), running);
    std::size_t i = 0;
    if (std::is_floating_point_v<T> && items.reduced != nullptr) {
      partials parts{neutral(), neutral(), neutral(), neutral()};
      i = scan_rounds<Inclusive, Streams>(in, out, count, carry,
                                          [&](std::size_t k, vector own)
                                              HWY_ATTR { parts[k] = combine(parts[k], own); });
      *static_cast<T*>(items.reduced) = total_of(parts, in + i, count - i);
    } else if constexpr (std::is_integral_v<T> && lanes * sizeof(T) >= 32) {
#if HWY_TARGET != HWY_SCALAR
      i = scan_integers<Inclusive, Streams>(in, out, count, carry);
#endif
    } else {
      i = scan_rounds<Inclusive, Streams>(in, out, count, carry,
                                          [](std::size_t /*k*/, vector /*own*/) HWY_ATTR {});
    }
    for (; i + lanes <= count; i += lanes)
      store<Streams>(finish<Inclusive>(begin(hn::LoadU(tag(), in + i)), carry), out + i);
    if (Streams) hwy::FlushStream();
    running = hn::GetLane(carry);
    for (; i < count; ++i) {
      const T next = Combine()(running, in[i]);
      out[i] = Inclusive ? next : running;
      running = next;
    }
  }
};

template <class Narrow, class Wide>
void widen_as(const void* in, void* out, std::size_t count) {
  const auto* HWY_RESTRICT const from = static_cast<const Narrow*>(in);
  Wide* HWY_RESTRICT const to = static_cast<Wide*>(out);
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): they are numbers
  for (std::size_t i = 0; i < count; ++i) to[i] = static_cast<Wide>(from[i]);
}

template <class Wide>
void widen_to(scan_input input, const void* in, void* out, std::size_t count) {
  if (input == u8_input) return widen_as<std::uint8_t, Wide>(in, out, count);
  if (input == i8_input) return widen_as<std::int8_t, Wide>(in, out, count);
  if (input == u16_input) return widen_as<std::uint16_t, Wide>(in, out, count);
  if (input == i16_input) return widen_as<std::int16_t, Wide>(in, out, count);
  if (input == u32_input) return widen_as<std::uint32_t, Wide>(in, out, count);
  widen_as<std::int32_t, Wide>(in, out, count);
}

}  // namespace

void widen_for_target(scan_input input, std::size_t item_bytes, const void* in, void* out,
                      std::size_t count) {
  if (input == f32_input) return widen_as<float, double>(in, out, count);
  (item_bytes == 4 ? widen_to<std::uint32_t> : widen_to<std::uint64_t>)(input, in, out, count);
}

std::shared_ptr<const host_operator> make_for_target(builtin_scan which) {
  return std::shared_ptr<const host_operator>(
      which.visit([]<class T, class Combine>(T /*zero*/, Combine /*op*/) -> host_operator* {
        return new vector_operator<T, Combine>;
      }));
}

}  // namespace weir::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail {

HWY_EXPORT(make_for_target);
HWY_EXPORT(widen_for_target);

void widen_items(scan_input input, std::size_t item_bytes, const void* in, void* out,
                 std::size_t count) {
  HWY_DYNAMIC_DISPATCH(widen_for_target)(input, item_bytes, in, out, count);
}

std::shared_ptr<const host_operator> make_vector_operator(builtin_scan which) {
  return HWY_DYNAMIC_DISPATCH(make_for_target)(which);
}

}  // namespace weir::detail
#endif
