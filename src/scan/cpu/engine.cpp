#include <memory_resource>
#include <mutex>

#include <weir/error.hpp>

#include "backends/cpu/stream.hpp"
#include "backends/sim/device.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"
#include "device/operands.hpp"
#include "scan/cpu/chunks.hpp"
#include "scan/cpu/vectors.hpp"
#include "scan/sim/engine.hpp"

namespace weir::detail {
namespace {

/// A built-in scan of this much takes no longer than waking the stream's thread.
constexpr std::size_t at_once_bytes = 256 * kib;

/// Its memory is used again, so that a warm call leaves the heap alone.
class scan_task final : public task {
 public:
  scan_task(const host_scan& job, std::shared_ptr<const host_operator> combine)
      : job_(job), combine_(std::move(combine)) {}

  void run() override { job_.run(*combine_); }

  static void* operator new(std::size_t bytes) {
    const std::lock_guard lock(stock().lock);
    return stock().memory.allocate(bytes, alignof(scan_task));
  }

  static void operator delete(void* task) {
    const std::lock_guard lock(stock().lock);
    stock().memory.deallocate(task, sizeof(scan_task), alignof(scan_task));
  }

 private:
  struct task_stock {
    brief_lock lock;
    std::pmr::unsynchronized_pool_resource memory{std::pmr::new_delete_resource()};
  };

  static task_stock& stock() {
    static auto* const only = new task_stock;  // streams may still run during static destruction
    return *only;
  }

  host_scan job_;
  std::shared_ptr<const host_operator> combine_;
};

class cpu_scan final : public scan_engine {
 public:
  cpu_scan(const device& owner, item_layout item, std::shared_ptr<const host_operator> combine,
           bool built_in)
      : scan_engine(owner, item), combine_(std::move(combine)), built_in_(built_in) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const scan_job& job, stream_state& on) const override {
    const host_scan work{job.initial,
                         host_address(job.in),
                         host_address(job.out),
                         host_address(job.total),
                         host_address(job.workspace),
                         job.count,
                         item().bytes,
                         job.inclusive,
                         job.has_initial};
    auto& queue = static_cast<cpu_stream&>(on);
    const bool is_brief = built_in_ && job.in.size <= at_once_bytes;
    if (is_brief && queue.run_if_idle([&] { work.run(*combine_); })) return;
    queue.launch(std::make_unique<scan_task>(work, combine_));
  }

 private:
  std::shared_ptr<const host_operator> combine_;
  bool built_in_;
};

scan_handle load_on_host(const device& owner, item_layout item,
                         std::shared_ptr<const host_operator> combine, bool built_in) {
  if (backend_of(owner) == backend_kind::sim) return load_sim_scan(owner, item, std::move(combine));
  if (backend_of(owner) != backend_kind::cpu) {
    throw invalid_argument("weir::cpu cannot work on " + owner.info().name);
  }
  return std::make_shared<cpu_scan>(owner, item, std::move(combine), built_in);
}

}  // namespace

scan_handle load_host_scan(const device& owner, item_layout item,
                           std::shared_ptr<const host_operator> combine) {
  return load_on_host(owner, item, std::move(combine), false);
}

scan_handle load_builtin_on_host(const device& owner, builtin_scan which) {
  return load_on_host(owner, which.item(), make_vector_operator(which), true);
}

}  // namespace weir::detail
