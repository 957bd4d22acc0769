#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>

#include <weir/api.h>

namespace weir {

/// The base of every exception that weir throws. Thrown as itself when a device fails.
class WEIR_API error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The call was wrong, and nothing was done.
class WEIR_API invalid_argument : public error {
 public:
  using error::error;
};

/// A pool could not serve a request. The pool and its buffers are unharmed.
class WEIR_API out_of_memory : public error {
 public:
  using error::error;

  std::size_t requested_bytes = 0;
  std::size_t live_bytes = 0;
  std::size_t held_bytes = 0;
  /// The longest stretch of held memory with no live block in it. Where a stream has more than 64
  /// free blocks, only the stretches around the largest count.
  std::size_t largest_free_bytes = 0;
  /// Freed, but possibly still in use by streams other than the one that asked.
  std::size_t pending_bytes = 0;
  std::optional<std::size_t> budget_bytes;
};

}  // namespace weir
