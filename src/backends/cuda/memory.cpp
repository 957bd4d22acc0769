#include "backends/cuda/memory.hpp"

#include <set>

#include "core/sizes.hpp"

namespace weir::detail {
namespace {

/// What the driver promises of every allocation.
constexpr std::size_t driver_alignment = 256;

/// One allocation of the driver's, or a mapping that is registered with it.
struct driver_allocation {
  cu::address on_device = 0;
  void* on_host = nullptr;
  bool in_host_memory = false;
  std::shared_ptr<anonymous_pages> registered{};

  void free() const {
    if (!registered) {
      in_host_memory ? cuda_api().cuMemFreeHost(on_host) : cuda_api().cuMemFree(on_device);
    } else if (cuda_api().cuMemHostUnregister(on_host) != cu::success) {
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
    cuda_release(owner().context(), [&] { whole_.free(); });
  }

  [[nodiscard]] pager* paging() const override { return whole_.registered.get(); }

 private:
  driver_allocation whole_;
};

/// CUDA cannot unmap a part of a mapping, so each page is a mapping of its own. The range does not
/// grow: CUDA does not promise that a copy or a library may work across two reservations.
class cuda_range final : public cuda_region {
 public:
  cuda_range(std::shared_ptr<cuda_device> device, cu::address start, std::size_t bytes)
      : cuda_region(std::move(device), start, nullptr),
        bytes_(bytes),
        page_(owner().page_bytes()) {}

  ~cuda_range() override {
    cuda_release(owner().context(), [&] {
      unmap(0, bytes_);
      if (mapped_.empty()) cuda_api().cuMemAddressFree(start(), bytes_);
    });
  }

  [[nodiscard]] std::size_t reserved_bytes() const override { return bytes_; }

  bool commit(std::size_t offset, std::size_t bytes) override {
    const beside_captures scope(owner().context());
    const std::lock_guard lock(lock_);
    try {
      if (map(offset, bytes)) return true;
    } catch (...) {
      unmap(offset, bytes);
      throw;
    }
    unmap(offset, bytes);
    return false;
  }

  void decommit(std::size_t offset, std::size_t bytes) override {
    const beside_captures scope(owner().context());
    const std::lock_guard lock(lock_);
    unmap(offset, bytes);
  }

 private:
  bool map(std::size_t offset, std::size_t bytes) {
    for (std::size_t page = offset; page < offset + bytes; page += page_) {
      if (!mapped_.contains(page) && !map_page(page)) return false;
    }
    const cu::page_access access{.location = {.id = owner().gpu()}};
    return cuda_got_memory(cuda_api().cuMemSetAccess(start() + offset, bytes, &access, 1),
                           "cuMemSetAccess");
  }

  bool map_page(std::size_t page) {
    const cu::page_properties properties{.location = {.id = owner().gpu()}};
    cu::page_handle made = 0;
    if (!cuda_got_memory(cuda_api().cuMemCreate(&made, page_, &properties, 0), "cuMemCreate")) {
      return false;
    }
    const cu::status status = cuda_api().cuMemMap(start() + page, page_, 0, made, 0);
    cuda_api().cuMemRelease(made);  // the mapping keeps the memory
    if (status == cu::success) mapped_.insert(page);
    return cuda_got_memory(status, "cuMemMap");
  }

  /// It does not fail halfway, which would leave the pool with holes that it takes for memory.
  /// A page that the driver will not unmap stays, and is used when it is next committed.
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now
  void unmap(std::size_t offset, std::size_t bytes) noexcept {
    for (auto page = mapped_.lower_bound(offset);
         page != mapped_.end() && *page < offset + bytes;) {
      const bool gone = cuda_api().cuMemUnmap(start() + *page, page_) == cu::success;
      page = gone ? mapped_.erase(page) : std::next(page);
    }
  }

  std::size_t bytes_;
  std::size_t page_;
  long_lock lock_;
  std::set<std::size_t> mapped_;  // offsets
};

std::optional<driver_allocation> allocate_on_device(std::size_t bytes, bool managed) {
  driver_allocation made;
  const cu::status status =
      managed ? cuda_api().cuMemAllocManaged(&made.on_device, bytes, cu::attach_global)
              : cuda_api().cuMemAlloc(&made.on_device, bytes);
  if (!cuda_got_memory(status, managed ? "cuMemAllocManaged" : "cuMemAlloc")) return std::nullopt;
  if (managed) made.on_host = cu::as_pointer(made.on_device);
  return made;
}

bool take_from_the_driver(driver_allocation& made, std::size_t bytes) {
  return cuda_got_memory(
      cuda_api().cuMemHostAlloc(&made.on_host, bytes, cu::host_portable | cu::host_mapped),
      "cuMemHostAlloc");
}

/// Some drivers and containers refuse to register memory that they would have allocated.
bool map_and_register(driver_allocation& made, const segment_request& wanted,
                      std::size_t padded_bytes) {
  made.registered = anonymous_pages::allocate(wanted.bytes, wanted.alignment);
  if (!made.registered) return false;
  made.on_host = made.registered->start();
  const cu::status status = cuda_api().cuMemHostRegister(
      made.on_host, made.registered->size(), cu::register_portable | cu::register_mapped);
  if (status != cu::invalid_value && status != cu::not_permitted && status != cu::not_supported) {
    return cuda_got_memory(status, "cuMemHostRegister");
  }
  made.registered.reset();
  return take_from_the_driver(made, padded_bytes);
}

std::optional<driver_allocation> allocate_on_host(cu::ordinal gpu, const segment_request& wanted,
                                                  std::size_t padded_bytes) {
  driver_allocation made{.in_host_memory = true};
  const bool anonymous =
      !wanted.driver_allocated && cuda_attribute(gpu, cu::registers_host_memory) != 0;
  if (!(anonymous ? map_and_register(made, wanted, padded_bytes)
                  : take_from_the_driver(made, padded_bytes))) {
    return std::nullopt;
  }
  const cu::status status = cuda_api().cuMemHostGetDevicePointer(&made.on_device, made.on_host, 0);
  if (status != cu::success) made.free();
  cuda_check(status, "cuMemHostGetDevicePointer");
  return made;
}

}  // namespace

std::unique_ptr<region> allocate_cuda_segment(const std::shared_ptr<cuda_device>& device,
                                              const segment_request& wanted) {
  const beside_captures scope(device->context());
  const memory kind = wanted.kind;
  const std::size_t bytes = wanted.bytes + excess(wanted.alignment, driver_alignment);
  const std::optional<driver_allocation> made =
      kind == memory::device || kind == memory::managed
          ? allocate_on_device(bytes, kind == memory::managed)
          : allocate_on_host(device->gpu(), wanted, bytes);
  if (!made) return nullptr;
  const bool host_may_touch = kind != memory::device && kind != spill_memory;
  const std::size_t first =
      made->registered || host_may_touch ? cu::as_address(made->on_host) : made->on_device;
  return std::make_unique<cuda_segment>(device, *made, round_up(first, wanted.alignment) - first,
                                        host_may_touch);
}

std::unique_ptr<region> reserve_cuda_range(const std::shared_ptr<cuda_device>& device,
                                           std::size_t bytes) {
  const beside_captures scope(device->context());
  cu::address start = 0;
  const cu::status status =
      cuda_api().cuMemAddressReserve(&start, bytes, device->page_bytes(), 0, 0);
  // All but the size is right, so an invalid value means too many addresses as well.
  if (status == cu::invalid_value || !cuda_got_memory(status, "cuMemAddressReserve"))
    return nullptr;
  return std::make_unique<cuda_range>(device, start, bytes);
}

}  // namespace weir::detail
