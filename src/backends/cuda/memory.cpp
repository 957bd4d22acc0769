#include "backends/cuda/memory.hpp"

#include "core/sizes.hpp"
#include "os/host_memory.hpp"

namespace weir::detail {
namespace {

constexpr std::size_t least_room_on_the_host = 512 * mib;

/// What the driver promises of every allocation.
constexpr std::size_t driver_alignment = 256;

/// One allocation of the driver's, or a mapping that is registered with it.
struct driver_allocation {
  cu::address on_device = 0;
  void* on_host = nullptr;
  bool in_host_memory = false;
  std::shared_ptr<anonymous_pages> registered{};

  void free(const cuda_driver& api) const {
    if (!registered) {
      in_host_memory ? api.cuMemFreeHost(on_host) : api.cuMemFree(on_device);
    } else if (api.cuMemHostUnregister(on_host) != cu::success) {
      keep_until_exit(registered);  // the driver may still have the pages
    }
  }
};

class cuda_segment final : public cuda_region {
 public:
  cuda_segment(std::shared_ptr<cuda_device> device, const driver_allocation& whole,
               std::size_t skipped, bool host_may_touch)
      : cuda_region(std::move(device), whole.on_device + skipped,
                    host_may_touch ? static_cast<std::byte*>(whole.on_host) + skipped : nullptr),
        whole_(whole) {}

  ~cuda_segment() override {
    cuda_release(owner().context(), [&] { whole_.free(owner().api()); });
  }

  [[nodiscard]] pager* paging() const override { return whole_.registered.get(); }

 private:
  driver_allocation whole_;
};

std::optional<driver_allocation> allocate_on_device(const cuda_driver& api, std::size_t bytes,
                                                    bool managed) {
  driver_allocation made;
  const cu::status status = managed
                                ? api.cuMemAllocManaged(&made.on_device, bytes, cu::attach_global)
                                : api.cuMemAlloc(&made.on_device, bytes);
  if (!api.got_memory(status, managed ? "cuMemAllocManaged" : "cuMemAlloc")) return std::nullopt;
  if (managed) made.on_host = cu::as_pointer(made.on_device);
  return made;
}

/// Padding could cost a whole further page, and drivers give twice the alignment that they promise.
std::optional<driver_allocation> allocate_aligned_on_device(const cuda_driver& api,
                                                            const segment_request& wanted,
                                                            std::size_t padded_bytes) {
  const bool managed = wanted.kind == memory::managed;
  if (wanted.alignment == 2 * driver_alignment && wanted.bytes > mib) {
    std::optional<driver_allocation> exact = allocate_on_device(api, wanted.bytes, managed);
    if (!exact || exact->on_device % wanted.alignment == 0) return exact;
    exact->free(api);
  }
  return allocate_on_device(api, padded_bytes, managed);
}

bool take_from_the_driver(const cuda_driver& api, driver_allocation& made, std::size_t bytes) {
  return api.got_memory(
      api.cuMemHostAlloc(&made.on_host, bytes, cu::host_portable | cu::host_mapped),
      "cuMemHostAlloc");
}

/// Some drivers and containers refuse to register memory that they would have allocated.
bool map_and_register(const cuda_driver& api, driver_allocation& made,
                      const segment_request& wanted, std::size_t padded_bytes) {
  made.registered = anonymous_pages::allocate(wanted.bytes, wanted.alignment);
  if (!made.registered) return false;
  made.on_host = made.registered->start();
  const cu::status status = api.cuMemHostRegister(made.on_host, made.registered->size(),
                                                  cu::register_portable | cu::register_mapped);
  if (status != cu::invalid_value && status != cu::not_permitted && status != cu::not_supported) {
    return api.got_memory(status, "cuMemHostRegister");
  }
  made.registered.reset();
  return take_from_the_driver(api, made, padded_bytes);
}

std::optional<driver_allocation> allocate_on_host(const cuda_driver& api, cu::ordinal gpu,
                                                  const segment_request& wanted,
                                                  std::size_t padded_bytes) {
  driver_allocation made{.in_host_memory = true};
  const bool anonymous =
      !wanted.driver_allocated && api.attribute(gpu, cu::registers_host_memory) != 0;
  if (!(anonymous ? map_and_register(api, made, wanted, padded_bytes)
                  : take_from_the_driver(api, made, padded_bytes))) {
    return std::nullopt;
  }
  const cu::status status = api.cuMemHostGetDevicePointer(&made.on_device, made.on_host, 0);
  if (status != cu::success) made.free(api);
  api.check(status, "cuMemHostGetDevicePointer");
  return made;
}

}  // namespace

std::unique_ptr<region> allocate_cuda_segment(const std::shared_ptr<cuda_device>& device,
                                              const segment_request& wanted) {
  const beside_captures scope(device->context());
  const cuda_driver& api = scope.api();
  const memory kind = wanted.kind;
  const std::size_t bytes = wanted.bytes + excess(wanted.alignment, driver_alignment);
  // Other processes have a share of the host too, and the kernel kills where it has none left.
  if (kind == spill_memory && bytes + least_room_on_the_host > host_room_bytes()) return nullptr;
  const std::optional<driver_allocation> made =
      kind == memory::device || kind == memory::managed
          ? allocate_aligned_on_device(api, wanted, bytes)
          : allocate_on_host(api, device->gpu(), wanted, bytes);
  if (!made) return nullptr;
  const bool host_may_touch = kind != memory::device && kind != spill_memory;
  const std::size_t first =
      made->registered || host_may_touch ? cu::as_address(made->on_host) : made->on_device;
  return std::make_unique<cuda_segment>(device, *made, round_up(first, wanted.alignment) - first,
                                        host_may_touch);
}

}  // namespace weir::detail
