#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <weir/api.h>
#include <weir/buffer.hpp>
#include <weir/pool.hpp>
#include <weir/scratchpad.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

/// Device memory that algorithms on one stream use in turn, from one thread at a time. It takes
/// nothing until it is needed, and only grows. What a captured graph uses is kept to the end.
class WEIR_API workspace {
 public:
  /// Draws on the device's default pool.
  explicit workspace(const stream& on) noexcept : stream_(on) {}
  /// The pool must outlive every call that makes the workspace grow.
  workspace(const stream& on, pool& from) noexcept : stream_(on), pool_(&from) {}

  /// Grows now if it is smaller. Throws what `pool::allocate` does, and is then as it was.
  void reserve(std::size_t bytes);
  /// Grows if it must, and gives its first `bytes` for your own kernel or library. They are aligned
  /// as a pool's blocks are, and serve the work that is enqueued on the stream before the next use.
  [[nodiscard]] span lend(std::size_t bytes);
  [[nodiscard]] std::size_t size() const noexcept { return block_.size(); }

 private:
  friend class detail::workspace_loan;

  stream stream_;
  pool* pool_ = nullptr;
  buffer block_;
  bool in_a_graph_ = false;
  std::vector<buffer> outgrown_in_graphs_;
};

namespace detail {

/// The memory for one call of an algorithm, from wherever the caller keeps it.
class WEIR_API workspace_loan {
 public:
  workspace_loan(span given, std::size_t /*bytes*/, const stream& /*on*/) noexcept
      : memory_(given) {}
  workspace_loan(workspace& kept, std::size_t bytes, const stream& on);
  workspace_loan(scratchpad& scratch, std::size_t bytes, const stream& on);
  workspace_loan(const workspace_loan&) = delete;
  workspace_loan& operator=(const workspace_loan&) = delete;
  ~workspace_loan() {
    if (mark_) scratch_->return_to(*mark_);
  }

  [[nodiscard]] span memory() const noexcept { return memory_; }

 private:
  span memory_;
  scratchpad* scratch_ = nullptr;
  std::optional<scratchpad::position> mark_;
};

}  // namespace detail
}  // namespace weir
