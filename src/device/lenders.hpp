#pragma once

#include <cstddef>
#include <memory>
#include <optional>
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

  // Memory can move from one lender to another while they are asked in turn, and would be counted
  // as taken twice. So a refusal must rest on figures from a moment at which all stood still. These
  // two call no driver and never wait, and the caller may hold a pool's lock.

  /// As `lendable_bytes`, by what that call has found out. The figure holds until `thaw`. Nothing
  /// if another thread is at work on it.
  virtual std::optional<std::size_t> try_to_freeze() = 0;
  virtual void thaw() noexcept {}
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
  /// Letting go of the result may end them.
  [[nodiscard]] std::vector<std::shared_ptr<lender>> all_except(const lender* asker);

 private:
  brief_lock lock_;
  std::vector<std::weak_ptr<lender>> members_;
};

}  // namespace weir::detail
