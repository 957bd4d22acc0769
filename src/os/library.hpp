#pragma once

#include <string>

namespace weir::detail {

/// A driver's shared library. It is never closed, since drivers keep threads of their own.
class shared_library {
 public:
  explicit shared_library(const char* name);

  /// Why it did not open; empty if it did.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  /// Null if neither it nor a library that it needs has the symbol.
  [[nodiscard]] void* find(const char* symbol) const;

 private:
  void* handle_;
  std::string failure_;
};

}  // namespace weir::detail
