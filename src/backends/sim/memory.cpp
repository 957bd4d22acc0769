#include "backends/sim/memory.hpp"

#include <cstring>

#include "device/access.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

constexpr const char* stale_span = "a command uses a stale span: its buffer has moved since";

}  // namespace

sim_region::sim_region(std::shared_ptr<device_state> device, sim_driver& driver,
                       std::shared_ptr<sim_storage> storage, std::size_t bytes)
    : region(std::move(device), storage->real.get()),
      driver_(driver),
      storage_(std::move(storage)),
      bytes_(bytes) {}

sim_region::sim_region(const sim_region* viewed)
    : region(viewed), driver_(viewed->driver_), storage_(viewed->storage_), bytes_(0) {}

sim_region::~sim_region() {
  if (bytes_ == 0 || process_is_exiting()) return;
  driver_.release(storage_->history, bytes_, storage_->on_device);
}

// As on CUDA, each page is mapped and unmapped whole.
extent sim_region::whole_pages(std::size_t offset, std::size_t bytes) const {
  const std::size_t page = driver_.options().page_bytes;
  if (page == 0 || (offset | bytes) % page != 0 || offset + bytes > bytes_) {
    throw error("sim: only whole pages of a range can be mapped or unmapped");
  }
  return {offset, offset + bytes};
}

void sim_region::resize(std::size_t bytes) {
  if (driver_.ranges_grow && (bytes < bytes_ || driver_.reserve())) bytes_ = bytes;
}

bool sim_region::commit(std::size_t offset, std::size_t bytes) {
  return driver_.map(storage_->history, whole_pages(offset, bytes), true);
}

void sim_region::decommit(std::size_t offset, std::size_t bytes) {
  driver_.unmap(storage_->history, whole_pages(offset, bytes));
}

sim_bytes::sim_bytes(const location& place)
    : storage(as_native<sim_region>(*place.base, place.base->device(), "sim").storage()),
      bytes{place.offset, place.offset + place.size},
      stale(static_cast<const sim_region&>(*place.base).stale()) {}

sim_history::fault sim_bytes::read(const sim_moment& now, void* to) const {
  if (stale) return stale_span;
  if (to != nullptr && storage->real) {
    std::memmove(to, storage->real.get() + bytes.begin, bytes.size());
  } else if (to != nullptr) {
    storage->history.copy_out(bytes, static_cast<std::byte*>(to));
  }
  return storage->history.read(bytes, now);
}

sim_history::fault sim_bytes::fill(const sim_moment& now, std::uint8_t value) const {
  if (stale) return stale_span;
  if (storage->real) std::memset(storage->real.get() + bytes.begin, value, bytes.size());
  return storage->history.write(bytes, now, {.value = value});
}

sim_history::fault sim_bytes::write(const sim_moment& now, const void* from) const {
  if (stale) return stale_span;
  const auto* const first = static_cast<const std::byte*>(from);
  auto copy = std::make_shared<const std::vector<std::byte>>(first, first + bytes.size());
  if (storage->real) std::memcpy(storage->real.get() + bytes.begin, copy->data(), bytes.size());
  return storage->history.write(bytes, now,
                                {.uploaded = std::move(copy), .uploaded_at = bytes.begin});
}

sim_history::fault sim_bytes::copy(const sim_moment& now, const sim_bytes& from) const {
  const sim_history::fault reading = from.read(now);
  const sim_history::fault writing =
      storage->history.copy(bytes, now, from.storage->history, from.bytes.begin);
  return reading ? reading : writing;
}

}  // namespace weir::detail
