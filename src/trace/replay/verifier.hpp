#pragma once

#include <cstdint>
#include <memory>

#include <weir/device.hpp>

namespace weir::detail {

/// Checks the contents of blocks in stream order. It keeps a bounded amount of work ahead of the
/// device and otherwise does not wait, since waiting would hide the races that it looks for.
class verifier {
 public:
  virtual ~verifier() = default;

  /// Enqueues a check that every byte of `block` is `value`.
  virtual void expect(const stream& on, span block, std::uint8_t value) = 0;
  /// Call once the streams are done. Throws `weir::error` if any check failed.
  virtual void finish() = 0;
};

std::unique_ptr<verifier> make_verifier(const device& owner);

}  // namespace weir::detail
