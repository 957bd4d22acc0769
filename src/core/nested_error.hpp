#pragma once

#include <exception>
#include <string>

#include <weir/error.hpp>

namespace weir::detail {

/// Throws a `weir::error` with `cause` nested in it.
[[noreturn]] inline void throw_nested_error(
    const std::string& what, const std::exception_ptr& cause = std::current_exception()) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& known) {
    std::throw_with_nested(error(what + ": " + known.what()));
  } catch (...) {
    std::throw_with_nested(error(what));
  }
}

}  // namespace weir::detail
