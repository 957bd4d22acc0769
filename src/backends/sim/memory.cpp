#include "backends/sim/memory.hpp"

#include <cstring>

#include "device/access.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

constexpr const char* stale_span = "a command uses a stale span: its buffer has moved since";
constexpr const char* lost_block = "a graph uses memory that a pool has handed out again";

}  // namespace

bool sim_storage::is_lost_to(const sim_replay& command, extent bytes) {
  const std::lock_guard lock(handed_out_lock);
  bool lost = false;
  handed_out.for_each_within(bytes.begin, bytes.end, [&](auto, auto, const handing_out& last) {
    lost |= last.time > command.captured_at && last.time < command.launched_at &&
            last.memory != command.memory;
  });
  return lost;
}

std::unique_ptr<region> sim_region::stitch(std::shared_ptr<device_state> device, sim_driver& driver,
                                           std::span<const range_part> parts) {
  const auto storage = std::make_shared<sim_storage>();
  storage->on_device = false;  // it takes no memory of its own
  std::size_t bytes = 0;
  std::size_t count = 0;
  for (const auto& [range, pages] : parts) {
    storage->parts.push_back({static_cast<sim_region*>(range)->storage_, pages});
    count += static_cast<sim_region*>(range)->count_whole_pages(pages);
    bytes += pages.size();
  }
  if (!driver.map(storage->history, {0, bytes}, false)) return nullptr;
  for (const range_part& each : parts) {
    auto& range = static_cast<sim_region&>(*each.range);
    const std::lock_guard lock(range.pages_lock_);
    std::erase_if(range.aliases_, [](const auto& alias) { return alias.expired(); });
    range.aliases_.push_back(storage);
  }
  auto made = std::make_unique<sim_region>(std::move(device), driver, storage, bytes);
  made->stitched_pages_ = count;
  driver.stitched_bytes += bytes;
  page_calls += count + 1;
  return made;
}

sim_region::sim_region(std::shared_ptr<device_state> device, sim_driver& driver,
                       std::shared_ptr<sim_storage> storage, std::size_t bytes)
    : region(std::move(device), storage->real.get()),
      driver_(driver),
      storage_(std::move(storage)),
      bytes_(bytes),
      pages_(driver.options().page_bytes) {}

sim_region::sim_region(const sim_region* viewed)
    : region(viewed), driver_(viewed->driver_), storage_(viewed->storage_), bytes_(0), pages_(0) {}

sim_region::~sim_region() {
  if (bytes_ == 0 || process_is_exiting()) return;
  page_calls += stitched_pages_;
  if (stitched_pages_ != 0) driver_.stitched_bytes -= bytes_;
  driver_.release(storage_->history, bytes_, storage_->on_device);
}

// As on CUDA, each page is mapped and unmapped whole.
std::size_t sim_region::count_whole_pages(extent pages) {
  const std::lock_guard lock(pages_lock_);
  if (driver_.options().page_bytes == 0 || pages.end > bytes_ ||
      pages_.around(pages).size() != pages.size()) {
    throw error("sim: only whole pages of a range can be mapped or unmapped");
  }
  return pages_.count(pages);
}

void sim_region::resize(std::size_t bytes) {
  if (driver_.ranges_grow && (bytes < bytes_ || driver_.reserve())) bytes_ = bytes;
}

// These count the calls that CUDA would need.
bool sim_region::commit(extent part, std::size_t page_bytes) {
  count_whole_pages(part);
  if (!driver_.map(storage_->history, part, true)) return false;
  page_calls += 2 * parts_of(part.size(), page_bytes) + 1;
  const std::lock_guard lock(pages_lock_);
  pages_.add(part, page_bytes);
  return true;
}

bool sim_region::borrow(std::span<const range_part> parts) {
  for (const auto& [range, pages] : parts)
    static_cast<sim_region*>(range)->count_whole_pages(pages);
  page_calls += stitched_pages_ + 1;
  return driver_.map(storage_->history, {0, bytes_}, false);
}

void sim_region::note_handed_out(extent bytes, const graph_state* owner) {
  const std::lock_guard lock(storage_->handed_out_lock);
  storage_->handed_out.add(bytes.begin, bytes.end, {++driver_.time, owner}, false);
}

void sim_region::decommit(extent pages) {
  if (stitched_pages_ != 0) {
    page_calls += stitched_pages_;
    return driver_.release(storage_->history, bytes_, false);
  }
  const std::size_t count = count_whole_pages(pages);
  driver_.unmap(storage_->history, pages);
  page_calls += 2 * count;
  const std::lock_guard lock(pages_lock_);
  pages_.isolate(pages);
  pages_.remove(pages);
  unmap_aliases(pages);
}

/// A stitched region that outlives one of its pages must not come to mean the next page there.
void sim_region::unmap_aliases(extent pages) {
  for (const auto& each : aliases_) {
    const std::shared_ptr<sim_storage> alias = each.lock();
    if (!alias) continue;
    std::size_t at = 0;
    for (const sim_storage::part& part : alias->parts) {
      const extent there{at, at + part.pages.size()};
      at = there.end;
      if (part.range != storage_ || overlap_of(part.pages, pages).size() == 0) continue;
      driver_.on_host(
          [&](const sim_moment& now) { return alias->history.set_mapped(there, now, false); });
    }
  }
}

sim_bytes::sim_bytes(const location& place)
    : storage_(as_native<sim_region>(*place.base, place.base->device(), "sim").storage()),
      bytes_{place.offset, place.offset + place.size},
      stale_(static_cast<const sim_region&>(*place.base).stale()) {}

/// Calls `visit(storage, bytes, skipped)` wherever the contents of `wanted` lie, and gives the
/// first fault. `wanted` counts from the first of these bytes, and `skipped` from the first of
/// `wanted`.
template <class Visit>
sim_history::fault sim_bytes::for_each_part(extent wanted, const sim_moment& now,
                                            Visit visit) const {
  if (stale_) return stale_span;
  wanted = {bytes_.begin + wanted.begin, bytes_.begin + wanted.end};
  const auto check = [&](sim_storage& in, extent bytes, std::size_t skipped) {
    sim_history::fault met = visit(in, bytes, skipped);
    return now.replay != nullptr && in.is_lost_to(*now.replay, bytes) ? lost_block : met;
  };
  if (storage_->parts.empty()) return check(*storage_, wanted, 0);
  sim_history::fault found = storage_->history.read(wanted, now);
  std::size_t at = 0;
  for (const auto& [range, pages] : storage_->parts) {
    const extent common = overlap_of(wanted, {at, at + pages.size()});
    const std::size_t begin = pages.begin + (common.begin - at);
    at += pages.size();
    if (common.size() == 0) continue;
    auto met = check(*range, extent{begin, begin + common.size()}, common.begin - wanted.begin);
    if (!found) found = std::move(met);
  }
  return found;
}

sim_history::fault sim_bytes::read(const sim_moment& now, void* to) const {
  const auto visit = [&](sim_storage& in, extent bytes, std::size_t skipped) {
    if (to != nullptr && in.real) {
      std::memmove(to, in.real.get() + bytes.begin, bytes.size());
    } else if (to != nullptr) {
      in.history.copy_out(bytes, static_cast<std::byte*>(to) + skipped);
    }
    return in.history.read(bytes, now);
  };
  return for_each_part({0, bytes_.size()}, now, visit);
}

sim_history::fault sim_bytes::expect(const sim_moment& now, std::uint8_t value) const {
  const auto visit = [&](sim_storage& in, extent bytes, std::size_t /*skipped*/) {
    sim_history::fault met = in.history.read(bytes, now);
    if (met || in.history.holds_only(bytes, value)) return met;
    return sim_history::fault("the block at offset " + std::to_string(bytes.begin) +
                              " was overwritten");
  };
  return for_each_part({0, bytes_.size()}, now, visit);
}

sim_history::fault sim_bytes::fill(const sim_moment& now, std::uint8_t value) const {
  const auto visit = [&](sim_storage& in, extent bytes, std::size_t /*skipped*/) {
    if (in.real) std::memset(in.real.get() + bytes.begin, value, bytes.size());
    return in.history.write(bytes, now, {.value = value});
  };
  return for_each_part({0, bytes_.size()}, now, visit);
}

sim_history::fault sim_bytes::write(const sim_moment& now, const void* from) const {
  const auto visit = [&](sim_storage& in, extent bytes, std::size_t skipped) {
    if (from == nullptr) return in.history.write(bytes, now, {});
    const auto* const first = static_cast<const std::byte*>(from) + skipped;
    auto copy = std::make_shared<const std::vector<std::byte>>(first, first + bytes.size());
    if (in.real) std::memcpy(in.real.get() + bytes.begin, copy->data(), bytes.size());
    return in.history.write(bytes, now, {.uploaded = std::move(copy), .uploaded_at = bytes.begin});
  };
  return for_each_part({0, bytes_.size()}, now, visit);
}

sim_history::fault sim_bytes::copy(const sim_moment& now, const sim_bytes& from) const {
  if (storage_->real || from.storage_->real) {
    std::vector<std::byte> bytes(bytes_.size());
    const sim_history::fault reading = from.read(now, bytes.data());
    const sim_history::fault writing = write(now, bytes.data());
    return reading ? reading : writing;
  }
  const sim_history::fault reading = from.read(now);
  const auto visit = [&](sim_storage& target, extent bytes, std::size_t skipped) {
    const auto take = [&](sim_storage& source, extent there, std::size_t done) {
      return target.history.copy({bytes.begin + done, bytes.begin + done + there.size()}, now,
                                 source.history, there.begin);
    };
    return from.for_each_part({skipped, skipped + bytes.size()}, now, take);
  };
  const sim_history::fault writing = for_each_part({0, bytes_.size()}, now, visit);
  return reading ? reading : writing;
}

}  // namespace weir::detail
