// The built-in operators, for the host, CUDA and SYCL.
#pragma once

#include <weir/detail/scan_shape.hpp>

namespace weir::detail {

struct add_items {
  static constexpr bool widens = true;

  template <class T>
  WEIR_ANYWHERE T operator()(T left, T right) const {
    return left + right;
  }
};

// A NaN wins from either side. Without that these would not be associative.
// NOLINTBEGIN(misc-redundant-expression)

struct keep_least {
  template <class T>
  WEIR_ANYWHERE T operator()(T left, T right) const {
    return right < left || right != right ? right : left;
  }
};

struct keep_greatest {
  template <class T>
  WEIR_ANYWHERE T operator()(T left, T right) const {
    return right > left || right != right ? right : left;
  }
};

// NOLINTEND(misc-redundant-expression)

}  // namespace weir::detail
