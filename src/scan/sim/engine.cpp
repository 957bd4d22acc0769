#include "scan/sim/engine.hpp"

#include <optional>
#include <vector>

#include "backends/sim/memory.hpp"
#include "backends/sim/stream.hpp"
#include "scan/cpu/chunks.hpp"

namespace weir::detail {
namespace {

std::optional<sim_bytes> bytes_if_used(const location& place) {
  return place.size != 0 ? std::optional(sim_bytes(place)) : std::nullopt;
}

struct sim_scan_command {
  host_scan work;
  std::shared_ptr<const host_operator> combine;
  std::optional<sim_bytes> in;
  std::optional<sim_bytes> out;
  std::optional<sim_bytes> total;
  std::optional<sim_bytes> workspace;

  sim_history::fault operator()(const sim_moment& now) try {
    std::vector<any_item> items(parts_of(work.count * work.item_bytes, sizeof(any_item)));
    std::array<any_item, host_workspace_bytes / sizeof(any_item)> room;
    any_item sum;
    work.in = work.out = reinterpret_cast<std::byte*>(items.data());
    work.total = sum.bytes.data();
    work.workspace = workspace ? reinterpret_cast<std::byte*>(room.data()) : nullptr;

    sim_history::fault found = in ? in->read(now, items.data()) : std::nullopt;
    const auto note = [&](sim_history::fault fault) {
      if (!found) found = std::move(fault);
    };
    work.run(*combine);
    if (out) note(out->write(now, items.data()));
    if (total) note(total->write(now, &sum));
    if (workspace) note(workspace->fill(now, 0));
    return found;
  } catch (const std::exception& failure) {
    return std::string("a scan failed: ") + failure.what();
  }
};

class sim_scan final : public scan_engine {
 public:
  sim_scan(const device& owner, item_layout item, std::shared_ptr<const host_operator> combine)
      : scan_engine(owner, item), combine_(std::move(combine)) {}

  [[nodiscard]] std::size_t workspace_bytes(std::size_t /*count*/) const noexcept override {
    return host_workspace_bytes;
  }

  void enqueue(const scan_job& job, stream_state& on) const override {
    static_cast<sim_stream&>(on).enqueue(
        sim_scan_command{{job.initial, nullptr, nullptr, nullptr, nullptr, job.count, item().bytes,
                          job.inclusive, job.has_initial},
                         combine_,
                         bytes_if_used(job.in),
                         bytes_if_used(job.out),
                         bytes_if_used(job.total),
                         bytes_if_used(job.workspace)});
  }

 private:
  std::shared_ptr<const host_operator> combine_;
};

}  // namespace

scan_handle load_sim_scan(const device& owner, item_layout item,
                          std::shared_ptr<const host_operator> combine) {
  return std::make_shared<sim_scan>(owner, item, std::move(combine));
}

}  // namespace weir::detail
