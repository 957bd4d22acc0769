// The host's side of select_runs.h, for every back end with kernels.
#pragma once

#include <cstdint>

#include "scan/runs.hpp"
#include "scan/select_engine.hpp"

namespace weir::detail {

/// `weir_selection` of select_runs.h.
struct select_values {
  std::uint64_t count;
  std::uint64_t capacity;
  std::uint32_t groups;
  std::uint32_t only_counts;
  std::uint32_t word_bytes;
  std::uint32_t words;
  std::uint32_t counted_bytes;
  std::uint32_t selected_bytes;
};

class run_select_engine : public select_engine {
 public:
  /// What a group's local memory is sized for.
  static constexpr item_layout local_item = layout_of<std::uint64_t>;

  run_select_engine(const device& owner, unsigned lanes)
      : select_engine(owner), shape_{lanes, lanes == 1 ? 256 : std::size_t{32} * lanes} {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t count) const noexcept final {
    return shape_.partials(count) * sizeof(std::uint64_t);
  }

  void enqueue(const select_job& job, stream_state& on) const final {
    const auto narrow = [](std::size_t small) { return static_cast<std::uint32_t>(small); };
    select_values values{
        job.count,
        job.out.size / job.item_bytes,
        job.workspace.size == 0 ? 1 : narrow(shape_.groups(job.count, sizeof(std::uint64_t))),
        1,
        narrow(job.word_bytes),
        job.indices ? 0 : narrow(job.item_bytes / job.word_bytes),
        narrow(job.counted.size),
        narrow(job.selected.size)};
    if (values.groups != 1) launch(job, values, on);
    values.only_counts = 0;
    launch(job, values, on);
  }

 protected:
  [[nodiscard]] unsigned lanes() const { return shape_.lanes; }
  /// Refuses memory that kernels cannot use.
  virtual void launch(const select_job& job, const select_values& values,
                      stream_state& on) const = 0;

 private:
  run_shape shape_;
};

}  // namespace weir::detail
