// The host's side of <weir/detail/runs.h>, and of the scans over it on OpenCL, Metal and SYCL.
#pragma once

#include <cstddef>
#include <string>

#include <weir/detail/scan_shape.hpp>

#include "scan/engine.hpp"

namespace weir::detail {

/// For a GPU: a power of two from 16 whose tile fits in 32 KiB of local memory, or else 1, as on a
/// CPU.
unsigned lanes_for(item_layout item, std::size_t most_lanes);

/// For kernels built from source, whose type may be a vector, which is aligned to its size.
item_layout aligned_as_a_vector(item_layout item);
/// The sizes that such kernels need, as macros.
std::string run_definitions(item_layout item, bool widens, unsigned lanes);

/// How a launch of runs.h is shaped.
struct run_shape {
  unsigned lanes;
  std::size_t step_items;

  /// The most partial results that `count` items or fewer leave.
  [[nodiscard]] std::size_t partials(std::size_t count) const;
  /// For a call that has a workspace. On a CPU, it is 1 or else always the same.
  [[nodiscard]] std::size_t groups(std::size_t count, std::size_t item_bytes) const;
};

class run_scan_engine : public scan_engine {
 public:
  run_scan_engine(const device& owner, item_layout item, bool widens, unsigned lanes)
      : scan_engine(owner, item, widens), lanes_(lanes) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t count) const noexcept final;
  void enqueue(const scan_job& job, stream_state& on) const final;

 protected:
  [[nodiscard]] unsigned lanes() const { return lanes_; }
  /// Refuses memory that kernels cannot use.
  virtual void launch(const scan_job& job, const run_launch& pass, stream_state& on) const = 0;

 private:
  [[nodiscard]] run_shape shape() const;

  unsigned lanes_;
};

}  // namespace weir::detail
