#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/cuda/api.hpp"
#include "backends/cuda/events.hpp"
#include "backends/cuda/gates.hpp"
#include "backends/cuda/page_source.hpp"
#include "backends/cuda/page_users.hpp"
#include "device/backend.hpp"

namespace weir::detail {

device_info describe_cuda(const cuda_driver& api, cu::ordinal gpu);

/// One context of CUDA's, or one GPU of HIP's. Those on the same GPU share a ledger.
class cuda_device final : public device_state {
 public:
  /// `context` is released by its deleter, if at all.
  cuda_device(const cuda_driver& driver, cu::ordinal gpu, std::shared_ptr<CUctx_st> context);
  ~cuda_device() override;

  std::shared_ptr<cuda_device> self();
  [[nodiscard]] cu::ordinal gpu() const { return gpu_; }
  [[nodiscard]] const cuda_context& context() const { return context_; }
  [[nodiscard]] const cuda_driver& api() const { return context_.api(); }
  [[nodiscard]] int attribute(int which) const { return api().attribute(gpu_, which); }
  [[nodiscard]] cuda_page_source& pages() { return pages_; }
  [[nodiscard]] cuda_page_users& page_users() { return page_users_; }
  /// On a GPU that shares the host's RAM, what the driver calls free leaves out the file cache.
  [[nodiscard]] bool knows_free_bytes() const { return !integrated_; }
  [[nodiscard]] std::size_t free_bytes() const;

  [[nodiscard]] event_stock& events() { return events_; }
  [[nodiscard]] gate_stock& gates() { return gates_; }

  /// Waits for the whole context, which cannot be done during a capture. Returns whether it did.
  /// A context that has failed runs nothing more, so that counts as done.
  [[nodiscard]] bool wait_until_idle() const noexcept;
  /// Its kernels may still be queued, so another thread waits for the context first. During a
  /// capture, it leaves the module to a later call.
  void unload(cu::image unused) noexcept;
  /// What `load` gave when the name was first asked for. It is unloaded with the device.
  cu::image lasting_module(const std::string& name, const std::function<cu::image()>& load);

  void reconcile() override;
  [[nodiscard]] std::string hardware() const override;
  memory_traits traits(memory kind) override;
  std::shared_ptr<stream_state> make_stream(stream_options options) override;
  std::unique_ptr<region> allocate(const segment_request& wanted) override;
  std::unique_ptr<region> reserve(std::size_t bytes, std::size_t room_bytes) override;
  std::unique_ptr<region> stitch(std::span<const range_part> parts) override;
  [[nodiscard]] std::int64_t spare_mappings() const override {
    return page_users_.spare_mappings();
  }
  bool wait_for_all_work() override;
  [[nodiscard]] bool reaches(const device_state& other) const override {
    return other.backend() == backend();
  }
  std::size_t shared_page_bytes() override;
  std::unique_ptr<region> allocate_shared(std::size_t bytes) override;
  std::unique_ptr<region> import_pages(std::vector<shared_page> pages) override;

 private:
  /// Also the modules that earlier calls have had to leave. `unused` may be null.
  void unload_when_idle(cu::image unused) noexcept;

  cu::ordinal gpu_;
  std::shared_ptr<CUctx_st> kept_context_;
  cuda_context context_;
  cuda_page_source pages_;
  cuda_page_users page_users_{gpu_, context_};
  bool integrated_;
  event_stock events_{context()};
  gate_stock gates_{context()};

  std::mutex unloading_;
  std::vector<cu::image> unused_modules_;
  long_lock loading_;
  std::map<std::string, cu::image> lasting_modules_;
};

// These throw `weir::invalid_argument` for another back end's.
void require_backend(const device_state& owner, backend_kind expected);
cuda_device& cuda_device_of(const device& owner, backend_kind expected = backend_kind::cuda);

/// The device for a context of the program's. It is defined beside `open_cuda`.
device adopt_cuda_context(const cuda_context& context);

}  // namespace weir::detail
