// What each back end's scan implements.
#pragma once

#include <array>
#include <cstddef>

#include <weir/detail/scan_core.hpp>

#include "core/sizes.hpp"
#include "device/stream_state.hpp"
#include "scan/arguments.hpp"

namespace weir::detail {

/// The value of one item, of any type.
struct alignas(largest_scan_item) any_item {
  std::array<std::byte, largest_scan_item> bytes{};
};

/// A request that has been checked. Places that it does not use have a size of 0 and no base.
struct scan_job {
  any_item initial;
  location in;
  location out;
  location total;
  location workspace;
  location counted;
  std::size_t count = 0;  ///< 0 only with a total and an initial value.
  bool inclusive = false;
  bool has_initial = false;  ///< Always, if it is exclusive.
  scan_input input = same_input;
  unsigned threads = 0;
};

class scan_engine {
 public:
  scan_engine(const device& owner, item_layout item, bool widens)
      : owner_(owner), item_(item), widens_(widens) {}
  scan_engine(const scan_engine&) = delete;
  scan_engine& operator=(const scan_engine&) = delete;
  virtual ~scan_engine() = default;

  [[nodiscard]] const device& owner() const { return owner_; }
  [[nodiscard]] item_layout item() const { return item_; }

  /// Whether it is a built-in sum, which can widen its input.
  [[nodiscard]] bool widens() const { return widens_; }

  /// For counts that are not small. It never falls as they rise, and never overflows.
  [[nodiscard]] virtual std::size_t workspace_bytes(std::size_t count) const noexcept = 0;
  /// `on` is a stream of the owner. Memory that kernels cannot use is refused before any launch.
  virtual void enqueue(const scan_job& job, stream_state& on) const = 0;

 private:
  device owner_;
  item_layout item_;
  bool widens_;
};

}  // namespace weir::detail
