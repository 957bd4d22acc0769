// One device's part of a sector. It reads a batch while the device hashes the one before, and two
// other threads check and write the one before that.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <vector>

#include <weir/pool.hpp>

#include "sector/build.hpp"
#include "sector/spot_checks.hpp"
#include "sector/store.hpp"

namespace weir::detail {

/// Adds the time that the work takes.
template <class Work>
void timed(double& seconds, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

class sector_worker {
 public:
  /// Takes all the memory that it will ever need. Throws `weir::invalid_argument` if the budget is
  /// too small for the smallest batch.
  sector_worker(const poseidon::hasher& kernels, const sector_layout& layout, sector_store& store,
                task_threads& readers, std::optional<std::size_t> budget_bytes);

  /// Builds the base trees that `next_tree` gives, until it gives one too many or `stop` is set.
  /// Calls `done` with the columns of each batch. Nothing of it still runs when it returns or
  /// throws.
  void run(std::atomic<std::size_t>& next_tree, const std::atomic<bool>& stop,
           const std::function<void(std::size_t)>& done);

  void add_figures_to(sector_result& result) const;

 private:
  static constexpr std::size_t slot_count = 3;

  /// A batch on its way. Its input is each layer's labels, and then the replica's nodes.
  struct slot {
    buffer staged;
    buffer input;
    buffer results;
    std::size_t base_tree = 0;
    std::size_t first = 0;  ///< In the sector.
    std::vector<tree_part> parts{};
    std::size_t result_nodes = 0;
    std::array<event, 2> hashed{};
    std::future<void> checked{};
    std::future<void> written{};
  };

  [[nodiscard]] std::size_t input_bytes(std::size_t batch) const;
  [[nodiscard]] std::size_t workspace_bytes(std::size_t batch) const;
  [[nodiscard]] pool_options pool_for(memory kind, std::size_t batch) const;
  [[nodiscard]] std::size_t choose_batch(std::optional<std::size_t> budget_bytes) const;
  [[nodiscard]] std::span<node> staged_input(const slot& batch, std::size_t index) const;
  [[nodiscard]] const stream& stream_of(tree_kind kind) const;

  void build_tree(std::size_t base_tree, const std::atomic<bool>& stop,
                  const std::function<void(std::size_t)>& done);
  static void await(slot& batch);
  void read(const slot& batch) const;
  nodes fetch(slot& batch, tree_kind kind, span from) const;
  void check(const slot& batch);
  void write(const slot& batch);
  void abandon() noexcept;

  poseidon::hasher kernels_;
  const sector_layout& layout_;
  sector_store& store_;
  task_threads& readers_;
  std::size_t layers_;
  device device_;
  std::size_t batch_;
  stream uploads_;
  std::array<stream, 2> streams_;
  pool on_device_;
  pool pinned_;
  std::array<buffer, 2> workspaces_;
  std::array<slot, slot_count> slots_;
  std::size_t batches_ = 0;
  spot_checks checks_;
  stage_seconds spent_;
  task_threads checker_{1};
  task_threads writer_{1};
};

}  // namespace weir::detail
