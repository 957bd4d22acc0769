#include "device/backend.hpp"

#include <weir/error.hpp>

namespace weir::detail {
namespace {

std::atomic<std::uint64_t> next_region_id{0};

}  // namespace

region::region(std::shared_ptr<device_state> device, std::byte* host)
    : device_(std::move(device)), host_(host), id_(next_region_id++) {}

region::region(const region* viewed)
    : device_(viewed->device_), host_(viewed->host_), id_(viewed->id_) {}

std::uintptr_t region::address() const {
  return reinterpret_cast<std::uintptr_t>(host_);
}

std::uintptr_t region::address_space() const {
  return address() != 0 ? 0 : id_ + 1;
}

bool region::commit(extent /*part*/, std::size_t /*page_bytes*/) {
  throw error("this memory of " + device().info().name + " has no pages");
}

bool region::move_here(std::size_t /*offset*/, region& /*from*/, extent /*pages*/) {
  throw error("this memory of " + device().info().name + " has no pages that move");
}

void region::decommit(extent /*pages*/) {
  throw error("this memory of " + device().info().name + " has no pages");
}

bool region::borrow(std::span<const range_part> /*parts*/) {
  throw error("this memory of " + device().info().name + " has no pages");
}

std::pair<std::vector<shared_page>, std::size_t> region::export_pages(extent /*bytes*/) {
  throw error("this memory of " + device().info().name + " cannot be sent to another process");
}

std::shared_ptr<void> region::poison_later(std::size_t /*offset*/, std::size_t /*bytes*/) {
  return nullptr;
}

void region::unpoison(std::size_t /*offset*/, std::size_t /*bytes*/) {}

device_state::device_state(backend_kind backend, device_info info, std::shared_ptr<ledger> account)
    : backend_(backend),
      info_(std::move(info)),
      account_(std::move(account)),
      stacks_(info_.name, account_) {}

void device_state::refuse_kind(memory kind) const {
  throw invalid_argument(info_.name + " has no " + name_of(kind) +
                         " memory; use pinned memory and copy it to the device");
}

std::unique_ptr<region> device_state::reserve(std::size_t /*bytes*/, std::size_t /*room_bytes*/) {
  throw error(info_.name + " has no virtual memory");
}

std::unique_ptr<region> device_state::stitch(std::span<const range_part> /*parts*/) {
  throw error(info_.name + " cannot map a page twice");
}

void device_state::refuse_sharing() const {
  throw invalid_argument(info_.name + " cannot share memory with another process; cpu can, and " +
                         "a CUDA GPU that has virtual memory");
}

std::size_t device_state::shared_page_bytes() {
  refuse_sharing();
}

std::unique_ptr<region> device_state::allocate_shared(std::size_t /*bytes*/) {
  refuse_sharing();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): other back ends keep them
std::unique_ptr<region> device_state::import_pages(std::vector<shared_page> /*pages*/) {
  refuse_sharing();
}

std::shared_ptr<default_pools> device_state::share_default_pools() {
  const std::lock_guard lock(pools_mutex_);
  auto shared = pools_.lock();
  if (!shared) {
    pools_ = shared = std::make_shared<default_pools>();
    shared->device = shared_from_this();
    current_pools_ = shared.get();
  }
  return shared;
}

std::uint32_t device_state::take_slot() {
  const std::lock_guard lock(slots_mutex_);
  if (free_slots_.empty()) {
    free_slots_.reserve(slot_count_ + 1);  // so that returning one cannot fail
    return slot_count_++;
  }
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void device_state::return_slot(std::uint32_t slot) noexcept {
  const std::lock_guard lock(slots_mutex_);
  free_slots_.push_back(slot);
}

}  // namespace weir::detail
