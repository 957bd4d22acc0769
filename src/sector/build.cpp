#include "sector/build.hpp"

#include <deque>
#include <mutex>

#include <fmt/core.h>

#include <weir/error.hpp>

#include "poseidon/permutation.hpp"
#include "sector/worker.hpp"

namespace weir::detail {
namespace {

/// Adds up what several threads have done in a pass, and tells the job's `progress`.
class pass_tally {
 public:
  pass_tally(const sector_job& job, sector_pass pass) : job_(job), pass_(pass) {}

  void operator()(std::size_t more) {
    const std::lock_guard lock(mutex_);
    if (job_.progress) job_.progress(pass_, done_ += more);
  }

 private:
  const sector_job& job_;
  sector_pass pass_;
  std::mutex mutex_;
  std::size_t done_ = 0;
};

/// A failure of one stops the others.
void run_workers(std::deque<sector_worker>& workers, const std::function<void(std::size_t)>& done) {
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

void refuse_further_layers(const sector_job& job) {
  const path further = job.cache / sector_layout::layer_name(job.layout.layers);
  if (job.tree_r_only || !exists(further)) return;
  throw invalid_argument(fmt::format(
      "a sector of this size has {} layers, but there is {}; say how many with --layers",
      job.layout.layers, further.string()));
}

sector_result build_sector(const sector_job& job, const std::vector<poseidon::hasher>& devices) {
  if (devices.empty()) throw invalid_argument("a sector needs a device");
  const sector_layout& layout = job.layout;
  sector_store store(job);
  const std::size_t used = std::min(devices.size(), layout.base_trees);
  // A disk is fastest with a read of each file under way, however few cores there are.
  task_threads readers(used * (store.layers().size() + 4));
  std::deque<sector_worker> workers;
  for (std::size_t i = 0; i < used; ++i) {
    workers.emplace_back(devices[i], layout, store, readers,
                         job.budget_bytes ? std::optional(*job.budget_bytes / used) : std::nullopt);
  }
  store.prepare();
  pass_tally hashed(job, sector_pass::hashing);
  run_workers(workers, std::ref(hashed));

  sector_result result;
  if (!job.tree_r_only) result.comm_c = store.checked_root(tree_kind::columns);
  result.comm_r_last = store.checked_root(tree_kind::replica);
  result.hashes = layout.hashes_in_a_tree();
  if (!job.tree_r_only) {
    result.comm_r = hash_plainly(std::array{result.comm_c, result.comm_r_last});
    result.hashes += layout.nodes + layout.hashes_in_a_tree() + 1;
  }
  for (const sector_worker& each : workers) each.add_figures_to(result);
  pass_tally encoded(job, sector_pass::encoding);
  timed(result.spent.writing, [&] { store.publish(result, readers, std::ref(encoded)); });
  return result;
}

}  // namespace weir::detail
