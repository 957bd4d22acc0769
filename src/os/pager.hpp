#pragma once

#include <cstddef>

#include "core/sizes.hpp"

namespace weir::detail {

/// Decides whether one piece of memory is resident. Only `evict` changes a byte, and kernels may be
/// running meanwhile. Parts start at a multiple of the page size.
class pager {
 public:
  virtual ~pager() = default;

  /// Whether `keep` can take less than all of the memory.
  [[nodiscard]] virtual bool divisible() const { return true; }
  /// These two return once the part is resident. They throw `weir::error` if the system refuses.
  virtual void make_resident(extent part) = 0;
  virtual void keep(extent part) = 0;
  virtual void let_go(extent part) noexcept = 0;
  [[nodiscard]] virtual std::size_t resident_bytes(extent part) const = 0;
  /// Asks the system to drop the part and its contents, as it might during a pause.
  virtual void evict(extent part) noexcept = 0;
  /// In the child of a fork: drops its copy of the part, and leaves the parent's alone.
  virtual void drop_inherited(extent /*part*/) noexcept {}
};

}  // namespace weir::detail
