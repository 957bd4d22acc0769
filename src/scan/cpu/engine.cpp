#include <memory_resource>
#include <mutex>
#include <optional>
#include <span>

#include <weir/error.hpp>

#include "backends/cpu/stream.hpp"
#include "backends/sim/device.hpp"
#include "core/sizes.hpp"
#include "device/access.hpp"
#include "device/operands.hpp"
#include "scan/cpu/chunks.hpp"
#include "scan/cpu/host_scan.hpp"
#include "scan/cpu/host_select.hpp"
#include "scan/cpu/vectors.hpp"
#include "scan/select_engine.hpp"
#include "scan/sim/engine.hpp"

namespace weir::detail {
namespace {

/// A built-in scan of this much takes no longer than waking the stream's thread.
constexpr std::size_t at_once_bytes = 256 * kib;

/// Its memory is used again, so that a warm call leaves the heap alone.
template <class Work>
class stocked_task final : public task {
 public:
  explicit stocked_task(Work work) : work_(std::move(work)) {}

  void run() override { work_(); }

  static void* operator new(std::size_t bytes) {
    const std::lock_guard lock(stock().lock);
    return stock().memory.allocate(bytes, alignof(stocked_task));
  }

  static void operator delete(void* task) {
    const std::lock_guard lock(stock().lock);
    stock().memory.deallocate(task, sizeof(stocked_task), alignof(stocked_task));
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

  Work work_;
};

template <class Work>
void launch_stocked(cpu_stream& on, Work work) {
  on.launch(std::make_unique<stocked_task<Work>>(std::move(work)));
}

class cpu_scan final : public scan_engine {
 public:
  cpu_scan(const device& owner, item_layout item, std::shared_ptr<const host_operator> combine,
           std::optional<builtin_scan> which)
      : scan_engine(owner, item, which && which->widens()),
        combine_(std::move(combine)),
        built_in_(which) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const scan_job& job, stream_state& on) const override {
    host_scan work{job.initial,
                   host_address(job.in),
                   host_address(job.out),
                   host_address(job.total),
                   host_address(job.workspace),
                   job.count,
                   item().bytes,
                   job.inclusive,
                   job.has_initial,
                   job.input,
                   job.threads};
    const auto run = [counted = host_address(job.counted), bytes = job.counted.size](
                         host_scan& now, const host_operator& combine) {
      now.count = true_count(now.count, counted, bytes);
      now.run(combine);
    };
    auto& queue = static_cast<cpu_stream&>(on);
    const bool is_brief = built_in_ && job.out.size <= at_once_bytes;
    if (is_brief && queue.run_if_idle([&] { run(work, *combine_); })) return;
    launch_stocked(queue, [work, run, combine = combine_]() mutable { run(work, *combine); });
  }

 private:
  std::shared_ptr<const host_operator> combine_;
  bool built_in_;
};

class cpu_select final : public select_engine {
 public:
  using select_engine::select_engine;

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const select_job& job, stream_state& on) const override {
    const host_select work{host_address(job.in),
                           host_address(job.flags),
                           host_address(job.out),
                           host_address(job.workspace),
                           job.count,
                           job.out.size / job.item_bytes,
                           job.item_bytes,
                           job.threads};
    const auto run = [work, counted = std::span(host_address(job.counted), job.counted.size),
                      selected = std::span(host_address(job.selected), job.selected.size)] {
      host_select now = work;
      now.count = true_count(now.count, counted.data(), counted.size());
      const std::uint64_t flagged = now.run();
      std::memcpy(selected.data(), &flagged, selected.size());
    };
    auto& queue = static_cast<cpu_stream&>(on);
    if (job.count * job.item_bytes <= at_once_bytes && queue.run_if_idle(run)) return;
    launch_stocked(queue, run);
  }
};

scan_handle load_on_host(const device& owner, item_layout item,
                         std::shared_ptr<const host_operator> combine,
                         std::optional<builtin_scan> which) {
  if (backend_of(owner) == backend_kind::sim)
    return load_sim_scan(owner, item, which && which->widens(), std::move(combine));
  if (backend_of(owner) != backend_kind::cpu) {
    throw invalid_argument("weir::cpu cannot work on " + owner.info().name);
  }
  return std::make_shared<cpu_scan>(owner, item, std::move(combine), which);
}

}  // namespace

scan_handle load_host_scan(const device& owner, item_layout item,
                           std::shared_ptr<const host_operator> combine) {
  return load_on_host(owner, item, std::move(combine), std::nullopt);
}

scan_handle load_builtin_on_host(const device& owner, builtin_scan which) {
  return load_on_host(owner, which.item(), make_vector_operator(which), which);
}

select_handle load_select_on_cpu(const device& owner) {
  return std::make_shared<cpu_select>(owner);
}

}  // namespace weir::detail
