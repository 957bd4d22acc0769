#include "backends/cuda/device.hpp"

#include <array>
#include <bit>
#include <string>

#include "backends/cuda/memory.hpp"
#include "backends/cuda/stream.hpp"
#include "core/weak_cache.hpp"
#include "device/access.hpp"
#include "device/host_region.hpp"
#include "os/background.hpp"

namespace weir::detail {
namespace {

std::size_t total_bytes(const cuda_driver& api, cu::ordinal gpu) {
  std::size_t bytes = 0;
  api.check(api.cuDeviceTotalMem(&bytes, gpu), "cuDeviceTotalMem");
  return bytes;
}

std::shared_ptr<ledger> ledger_of(const cuda_driver& api, cu::ordinal gpu) {
  return weak_cache<std::pair<backend_kind, cu::ordinal>, ledger>::instance().find_or(
      {api.backend, gpu}, [&] { return std::make_shared<ledger>(total_bytes(api, gpu)); });
}

}  // namespace

void require_backend(const device_state& owner, backend_kind expected) {
  use_driver(owner.backend());
  if (owner.backend() == expected) return;
  throw invalid_argument(std::string("weir::") + (expected == backend_kind::hip ? "hip" : "cuda") +
                         " cannot work on " + owner.info().name);
}

device_info describe_cuda(const cuda_driver& api, cu::ordinal gpu) {
  std::array<char, 256> name{};
  api.check(api.cuDeviceGetName(name.data(), name.size() - 1, gpu), "cuDeviceGetName");
  return {std::string(api.name).append(":").append(std::to_string(gpu)), name.data(),
          total_bytes(api, gpu)};
}

cuda_device& cuda_device_of(const device& owner, backend_kind expected) {
  device_state& state = access::state(owner);
  require_backend(state, expected);
  return static_cast<cuda_device&>(state);
}

cuda_device::cuda_device(const cuda_driver& driver, cu::ordinal gpu,
                         std::shared_ptr<CUctx_st> context)
    : device_state(driver.backend, describe_cuda(driver, gpu), ledger_of(driver, gpu)),
      gpu_(gpu),
      kept_context_(std::move(context)),
      context_(kept_context_.get(), driver),
      pages_(gpu, context_),
      integrated_(attribute(cu::integrated) != 0) {}

cuda_device::~cuda_device() {
  // One wait for all: a later one could fall into a capture that has begun meanwhile.
  for (const auto& [name, each] : lasting_modules_) {
    if (each != nullptr) unused_modules_.push_back(each);
  }
  if (!unused_modules_.empty()) unload_when_idle(nullptr);
}

bool cuda_device::wait_until_idle() const noexcept {
  if (capturing()) return false;
  cu::status status = cu::success;
  cuda_release(context(), [&] { status = api().cuCtxSynchronize(); });
  return status < cu::first_capture_error || status > cu::last_capture_error;
}

void cuda_device::unload(cu::image unused) noexcept try {
  if (!is_gone()) run_aside([device = self(), unused] { device->unload_when_idle(unused); });
} catch (const std::exception&) {
  // It stays until the context ends.
}

cu::image cuda_device::lasting_module(const std::string& name,
                                      const std::function<cu::image()>& load) {
  const std::lock_guard lock(loading_);
  cu::image& known = lasting_modules_[name];
  if (known == nullptr) known = load();
  return known;
}

void cuda_device::unload_when_idle(cu::image unused) noexcept {
  cuda_release(context(), [&] {
    std::unique_lock lock(unloading_);
    if (unused != nullptr) unused_modules_.push_back(unused);
    const std::vector<cu::image> all = std::exchange(unused_modules_, {});
    lock.unlock();
    if (all.empty()) return;
    if (wait_until_idle() && !capturing()) {
      for (cu::image each : all) api().cuModuleUnload(each);
    } else {
      lock.lock();
      unused_modules_.insert(unused_modules_.end(), all.begin(), all.end());
    }
  });
}

std::shared_ptr<cuda_device> cuda_device::self() {
  return std::static_pointer_cast<cuda_device>(shared_from_this());
}

std::string cuda_device::hardware() const {
  std::array<char, 32> bus{};
  api().check(api().cuDeviceGetPCIBusId(bus.data(), bus.size() - 1, gpu_), "cuDeviceGetPCIBusId");
  return info().description + " at " + bus.data();
}

std::size_t cuda_device::free_bytes() const {
  const beside_captures scope(context());
  std::size_t free = 0;
  std::size_t total = 0;
  api().check(api().cuMemGetInfo(&free, &total), "cuMemGetInfo");
  return free;
}

void cuda_device::reconcile() {
  if (knows_free_bytes()) account().reconcile(free_bytes());
}

memory_traits cuda_device::traits(memory kind) {
  if (kind == memory::device) {
    return {.account = &account(),
            .page_bytes = pages_.smallest_bytes(),
            .pages = page_kind::handles,
            .segment_step = 2 * mib,
            .release_waits_for_device = true};
  }
  if (kind != memory::managed) {
    return {.account = host_ledger().get(), .release_waits_for_device = kind != memory::host};
  }
  // Without this, the host faults on any managed memory for as long as any kernel runs.
  if (attribute(cu::shares_managed_memory) == 0) refuse_kind(kind);
  // More managed memory than the card has free can hang it.
  return {.account = &account(), .release_waits_for_device = true};
}

std::shared_ptr<stream_state> cuda_device::make_stream(stream_options options) {
  return cuda_stream::make(self(), options);
}

std::unique_ptr<region> cuda_device::allocate(const segment_request& wanted) {
  if (wanted.kind == memory::host) return host_region::make(self(), wanted);
  return allocate_cuda_segment(self(), wanted);
}

std::unique_ptr<region> cuda_device::reserve(std::size_t bytes, std::size_t /*room_bytes*/) {
  return reserve_cuda_range(self(), bytes);
}

std::unique_ptr<region> cuda_device::stitch(std::span<const range_part> parts) {
  return stitch_cuda_pages(self(), parts);
}

bool cuda_device::wait_for_all_work() {
  const beside_captures scope(context());
  api().check(api().cuCtxSynchronize(), "cuCtxSynchronize");
  return true;
}

std::size_t cuda_device::shared_page_bytes() {
  return pages_.can_export() ? pages_.smallest_bytes() : device_state::shared_page_bytes();
}

// A new page may hold what this process last kept in it.
std::unique_ptr<region> cuda_device::allocate_shared(std::size_t bytes) {
  std::unique_ptr<region> made = reserve_cuda_range(self(), bytes);
  if (!made || !made->commit({0, bytes}, std::bit_ceil(bytes))) return nullptr;
  const std::shared_ptr<stream_state> clearing = make_stream({});
  clearing->fill({made.get(), 0, bytes, 0, bytes}, 0);
  try {
    clearing->wait_on_host(clearing->seal());
  } catch (const error&) {
    if (!wait_until_idle()) keep_until_exit(std::move(made));
    throw;
  }
  return made;
}

std::unique_ptr<region> cuda_device::import_pages(std::vector<shared_page> pages) {
  (void)shared_page_bytes();
  return import_cuda_pages(self(), pages);
}

}  // namespace weir::detail
