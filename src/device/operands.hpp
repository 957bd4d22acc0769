// Checks of the memory that an algorithm is given. Each throws `weir::invalid_argument`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device/stream_state.hpp"

namespace weir::detail {

struct operand {
  const char* name;
  location place;  ///< Without a base if it is empty.
};

/// One call, as in "a scan of 100 items of 4 bytes".
struct algorithm_call {
  const stream_state& on;
  const char* what;
  std::size_t count;
  std::size_t item_bytes;

  /// The first `bytes` of `given`.
  [[nodiscard]] operand take(const char* name, span given, std::size_t bytes) const;
  /// The first `count` items.
  [[nodiscard]] operand take(const char* name, span given) const;
};

inline std::uintptr_t start_of(const location& place) {
  return place.base->address() + place.offset;
}

/// For memory that the host can address. Null if it is empty.
inline std::byte* host_address(const location& place) {
  return place.size != 0 ? place.base->host() + place.offset : nullptr;
}

[[noreturn]] void refuse_alignment(const operand& items, std::size_t alignment);
void check_filled_apart(const operand& one, const operand& other, bool may_be_equal);

/// The alignment is a power of two.
inline void check_aligned(const operand& items, std::size_t alignment) {
  if (items.place.size != 0 && (start_of(items.place) & (alignment - 1)) != 0)
    refuse_alignment(items, alignment);
}

inline void check_apart(const operand& one, const operand& other, bool may_be_equal = false) {
  if (one.place.size != 0 && other.place.size != 0) check_filled_apart(one, other, may_be_equal);
}

}  // namespace weir::detail
