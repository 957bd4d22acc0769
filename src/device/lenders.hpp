#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/locks.hpp"

namespace weir::detail {

/// A holder of memory that can hand over what it does not need. Call it with no lock held.
class lender {
 public:
  virtual ~lender() = default;
  /// What `lend` could give back at most.
  virtual std::size_t lendable_bytes() = 0;
  /// Gives back about `bytes`, and waits for streams if it must. Returns how much it gave.
  virtual std::size_t lend(std::size_t bytes) = 0;
};

/// Those who hold a part of one limit. It keeps none of them alive.
class lender_list {
 public:
  void enrol(const std::shared_ptr<lender>& member);
  /// What all but `asker` could give back.
  [[nodiscard]] std::size_t lendable_bytes(const lender* asker = nullptr);
  /// Has all but `asker` give back `wanted` bytes, if they can spare `least`. Returns whether they
  /// gave any.
  bool borrow(const lender* asker, std::size_t least, std::size_t wanted);

 private:
  [[nodiscard]] std::vector<std::shared_ptr<lender>> all_except(const lender* asker);

  brief_lock lock_;
  std::vector<std::weak_ptr<lender>> members_;
};

}  // namespace weir::detail
