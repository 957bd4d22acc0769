#pragma once

#include <string>

namespace weir::detail {

/// A driver's shared library. It is never closed, since drivers keep threads of their own.
class shared_library {
 public:
  /// If the process has a library that defines `sign` already, such as a tool that was preloaded,
  /// its symbols come first, as they do for the program's own calls.
  explicit shared_library(const char* name, const char* sign = nullptr);

  /// Why it did not open; empty if it did.
  [[nodiscard]] const std::string& failure() const { return failure_; }
  /// Null if neither it nor a library that it needs has the symbol.
  [[nodiscard]] void* find(const char* symbol) const;

 private:
  bool is_in_the_process_;
  void* handle_;
  std::string failure_;
};

}  // namespace weir::detail
