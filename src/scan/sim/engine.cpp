#include "scan/sim/engine.hpp"

#include <optional>
#include <vector>

#include "backends/sim/memory.hpp"
#include "backends/sim/stream.hpp"
#include "scan/cpu/chunks.hpp"
#include "scan/cpu/host_scan.hpp"
#include "scan/cpu/host_select.hpp"
#include "scan/select_engine.hpp"

namespace weir::detail {
namespace {

using sim_operand = std::optional<sim_bytes>;

sim_operand bytes_if_used(const location& place) {
  return place.size != 0 ? sim_operand(place) : std::nullopt;
}

/// Copies a command's operands to the host and back, and keeps the first fault.
class staging {
 public:
  explicit staging(const sim_moment& now) : now_(now) {}

  std::byte* room(std::size_t bytes) {
    return reinterpret_cast<std::byte*>(
        copies_.emplace_back(parts_of(bytes, sizeof(any_item)) + 1).data());
  }

  std::byte* read(const sim_operand& from, std::size_t bytes) {
    std::byte* const copy = room(bytes);
    if (from && bytes != 0) note(from->first(bytes).read(now_, copy));
    return copy;
  }

  void write(const sim_operand& to, const void* from, std::size_t bytes) {
    if (to && bytes != 0) note(to->first(bytes).write(now_, from));
  }

  std::byte* borrow(const sim_operand& workspace) {
    if (workspace) note(workspace->fill(now_, 0));
    return workspace ? room(host_workspace_bytes) : nullptr;
  }

  [[nodiscard]] const sim_history::fault& fault() const { return found_; }

 private:
  void note(sim_history::fault fault) {
    if (!found_) found_ = std::move(fault);
  }

  const sim_moment& now_;
  std::vector<std::vector<any_item>> copies_;
  sim_history::fault found_;
};

class sim_scan final : public scan_engine {
 public:
  sim_scan(const device& owner, item_layout item, bool widens,
           std::shared_ptr<const host_operator> combine)
      : scan_engine(owner, item, widens), combine_(std::move(combine)) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const scan_job& job, stream_state& on) const override {
    static_cast<sim_stream&>(on).enqueue(
        [job, size = item().bytes, combine = combine_, in = bytes_if_used(job.in),
         out = bytes_if_used(job.out), total = bytes_if_used(job.total),
         counted = bytes_if_used(job.counted),
         workspace = bytes_if_used(job.workspace)](const sim_moment& now) -> sim_history::fault {
          staging host(now);
          const std::size_t count =
              true_count(job.count, host.read(counted, job.counted.size), job.counted.size);
          const host_scan work{job.initial,
                               host.read(in, count * input_bytes(job.input, size)),
                               host.room(count * size),
                               host.room(size),
                               host.borrow(workspace),
                               count,
                               size,
                               job.inclusive,
                               job.has_initial,
                               job.input,
                               job.threads};
          try {
            work.run(*combine);
          } catch (const std::exception& failure) {
            return std::string("a scan failed: ") + failure.what();
          }
          host.write(out, work.out, count * size);
          host.write(total, work.total, size);
          return host.fault();
        });
  }

 private:
  std::shared_ptr<const host_operator> combine_;
};

class sim_select final : public select_engine {
 public:
  using select_engine::select_engine;

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const select_job& job, stream_state& on) const override {
    static_cast<sim_stream&>(on).enqueue(
        [job, in = bytes_if_used(job.in), flags = bytes_if_used(job.flags),
         out = bytes_if_used(job.out), selected = bytes_if_used(job.selected),
         counted = bytes_if_used(job.counted),
         workspace = bytes_if_used(job.workspace)](const sim_moment& now) {
          staging host(now);
          const std::size_t size = job.item_bytes;
          const std::size_t count =
              true_count(job.count, host.read(counted, job.counted.size), job.counted.size);
          const host_select work{job.indices ? nullptr : host.read(in, count * size),
                                 host.read(flags, count),
                                 host.room(job.out.size),
                                 host.borrow(workspace),
                                 count,
                                 job.out.size / size,
                                 size,
                                 job.threads};
          const std::uint64_t flagged = work.run();
          host.write(out, work.out, std::min<std::size_t>(flagged, work.capacity) * size);
          host.write(selected, &flagged, job.selected.size);
          return host.fault();
        });
  }
};

}  // namespace

scan_handle load_sim_scan(const device& owner, item_layout item, bool widens,
                          std::shared_ptr<const host_operator> combine) {
  return std::make_shared<sim_scan>(owner, item, widens, std::move(combine));
}

select_handle load_select_on_sim(const device& owner) {
  return std::make_shared<sim_select>(owner);
}

}  // namespace weir::detail
