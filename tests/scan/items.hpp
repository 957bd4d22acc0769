// Items whose operators are associative and not commutative, for the host, CUDA and SYCL.
#pragma once

#include <weir/detail/scan_shape.hpp>

namespace weir::test {

struct matrix {
  unsigned a, b, c, d;  // NOLINT(readability-isolate-declaration)
};

/// Maps x to `scale * x + offset`, for several x at once.
template <unsigned Offsets>
struct affine {
  unsigned scale;
  unsigned offset[Offsets];  // NOLINT(modernize-avoid-c-arrays): std::array is not for device code
};

using odd_sized = affine<2>;
using largest = affine<15>;

struct compose {
  static constexpr unsigned modulus = 65'521;

  WEIR_ANYWHERE static unsigned dot(unsigned a, unsigned b, unsigned c, unsigned d) {
    return (a * b % modulus + c * d % modulus) % modulus;
  }

  WEIR_ANYWHERE matrix operator()(matrix l, matrix r) const {
    return {dot(l.a, r.a, l.b, r.c), dot(l.a, r.b, l.b, r.d), dot(l.c, r.a, l.d, r.c),
            dot(l.c, r.b, l.d, r.d)};
  }

  template <unsigned Offsets>
  WEIR_ANYWHERE affine<Offsets> operator()(affine<Offsets> l, affine<Offsets> r) const {
    for (unsigned i = 0; i < Offsets; ++i) r.offset[i] += l.offset[i] * r.scale;
    r.scale *= l.scale;
    return r;
  }

  WEIR_ANYWHERE unsigned char operator()(unsigned char l, unsigned char r) const { return l + r; }
};

}  // namespace weir::test
