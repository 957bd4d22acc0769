#include "sector/build.hpp"

#include <deque>
#include <mutex>

#include <weir/error.hpp>

#include "poseidon/permutation.hpp"
#include "sector/worker.hpp"

namespace weir::detail {
namespace {

/// A failure of one stops the others.
void run_workers(std::deque<sector_worker>& workers, const sector_job& job) {
  std::mutex mutex;
  std::size_t columns = 0;
  const std::function done = [&](std::size_t more) {
    const std::lock_guard lock(mutex);
    if (job.progress) job.progress(columns += more);
  };
  std::atomic<std::size_t> next_tree{0};
  std::atomic<bool> stop{false};
  std::vector<std::future<void>> running;
  running.reserve(workers.size());
  for (sector_worker& each : workers) {
    running.push_back(std::async(std::launch::async, [&] {
      try {
        each.run(next_tree, stop, done);
      } catch (...) {
        stop = true;
        throw;
      }
    }));
  }
  for (std::future<void>& each : running) each.get();
}

}  // namespace

sector_result build_sector(const sector_job& job, const std::vector<poseidon::hasher>& devices) {
  if (devices.empty()) throw invalid_argument("a sector needs a device");
  const sector_layout& layout = job.layout;
  sector_store store(layout, job.cache, job.replica, job.data);
  const std::size_t used = std::min(devices.size(), layout.base_trees);
  std::deque<sector_worker> workers;
  for (std::size_t i = 0; i < used; ++i) {
    workers.emplace_back(devices[i], layout, store,
                         job.budget_bytes ? std::optional(*job.budget_bytes / used) : std::nullopt);
  }
  store.prepare();
  run_workers(workers, job);

  const auto root_of = [&](tree_kind kind) {
    std::vector<node> roots(layout.base_trees);
    for (std::size_t i = 0; i < roots.size(); ++i) roots[i] = store.tree(kind, i).root();
    return sector_layout::root_of(roots);
  };
  sector_result result{root_of(tree_kind::columns), root_of(tree_kind::replica), {}, {}};
  result.comm_r = hash_plainly(std::array{result.comm_c, result.comm_r_last});
  for (const sector_worker& each : workers) each.add_figures_to(result);
  timed(result.spent.writing, [&] { store.publish(result.comm_c, result.comm_r_last); });
  return result;
}

}  // namespace weir::detail
