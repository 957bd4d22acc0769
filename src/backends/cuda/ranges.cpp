// Reserved addresses, and the pages that are mapped there.

#include <map>

#include "backends/cuda/memory.hpp"

namespace weir::detail {
namespace {

/// CUDA cannot unmap a part of a mapping, so each page is a mapping of its own. The range does not
/// grow: CUDA does not promise that a copy or a library may work across two reservations.
class cuda_range final : public cuda_region {
 public:
  cuda_range(std::shared_ptr<cuda_device> device, cu::address start, std::size_t bytes)
      : cuda_region(std::move(device), start, nullptr), bytes_(bytes) {}

  ~cuda_range() override {
    cuda_release(owner().context(), [&] {
      unmap({0, bytes_});
      if (by_end_.empty()) cuda_api().cuMemAddressFree(start(), bytes_);
    });
  }

  [[nodiscard]] std::size_t reserved_bytes() const override { return bytes_; }

  bool commit(extent part, std::size_t page_bytes) override {
    const beside_captures scope(owner().context());
    const std::lock_guard lock(lock_);
    unmap(part);  // what the driver would not let go of before
    try {
      if (create_pages(part, page_bytes)) return true;
    } catch (...) {
      unmap(part);
      throw;
    }
    unmap(part);
    return false;
  }

  void decommit(extent pages) override {
    const beside_captures scope(owner().context());
    const std::lock_guard lock(lock_);
    unmap(pages);
  }

  /// The pages stay their owners'.
  bool borrow(std::span<const range_part> parts) override {
    const beside_captures scope(owner().context());
    unmap({0, bytes_});  // what an earlier try has left
    std::size_t at = 0;
    for (const auto& [range, pages] : parts) {
      auto& lender = static_cast<cuda_range&>(*range);
      const std::lock_guard lock(lender.lock_);
      for (auto each = lender.by_end_.upper_bound(pages.begin);
           each != lender.by_end_.end() && each->first <= pages.end; ++each) {
        if (!map(at, {each->second.bytes, each->second.handle, false})) return false;
        at += each->second.bytes;
      }
    }
    return grant({0, bytes_});
  }

  std::pair<std::vector<shared_page>, std::size_t> export_pages(extent bytes) override {
    const beside_captures scope(owner().context());
    const std::lock_guard lock(lock_);
    std::vector<shared_page> pages;
    std::size_t first = bytes.begin;
    for (auto each = by_end_.upper_bound(bytes.begin);
         each != by_end_.end() && each->first - each->second.bytes < bytes.end; ++each) {
      int number = -1;
      cuda_api().check(
          cuda_api().cuMemExportToShareableHandle(&number, each->second.handle, cu::file_handle, 0),
          "cuMemExportToShareableHandle");
      const descriptor inheritable(number);
      pages.push_back({duplicate(number), each->second.bytes});
      first = std::min(first, each->first - each->second.bytes);
    }
    return {std::move(pages), bytes.begin - first};
  }

  bool import(std::span<const shared_page> pages) {
    const beside_captures scope(owner().context());
    std::size_t at = 0;
    for (const auto& [file, bytes] : pages) {
      cu::page_handle handle = 0;
      const cu::status status = cuda_api().cuMemImportFromShareableHandle(
          &handle, cu::as_pointer(static_cast<cu::address>(file.get())), cu::file_handle);
      if (!cuda_api().got_memory(status, "cuMemImportFromShareableHandle") ||
          !map(at, {bytes, handle, true}))
        return false;
      at += bytes;
    }
    return grant({0, bytes_});
  }

 private:
  struct page {
    std::size_t bytes;
    cu::page_handle handle;
    bool owned;
  };

  bool create_pages(extent part, std::size_t page_bytes) {
    for (std::size_t at = part.begin; at < part.end; at += page_bytes) {
      const std::size_t bytes = std::min(page_bytes, part.end - at);
      const std::optional<cu::page_handle> made = owner().pages().create(bytes);
      if (!made || !map(at, {bytes, *made, true})) return false;
    }
    return grant(part);
  }

  bool grant(extent part) {
    std::vector<std::size_t> page_bytes;
    for (auto each = by_end_.upper_bound(part.begin);
         each != by_end_.end() && each->first <= part.end; ++each)
      page_bytes.push_back(each->second.bytes);
    return owner().page_users().grant(start() + part.begin, page_bytes);
  }

  /// If it fails, it has let go of the page.
  bool map(std::size_t offset, const page& added) {
    try {
      by_end_.emplace(offset + added.bytes, added);
    } catch (const std::bad_alloc&) {
      let_go(added);
      throw;
    }
    ++page_calls;
    const cu::status status =
        cuda_api().cuMemMap(start() + offset, added.bytes, 0, added.handle, 0);
    if (status != cu::success) {
      by_end_.erase(offset + added.bytes);
      let_go(added);
    }
    return cuda_api().got_memory(status, "cuMemMap");
  }

  /// It does not fail halfway, which would leave the pool with holes that it takes for memory.
  /// A page that the driver will not unmap stays until its addresses are next committed.
  // NOLINTNEXTLINE(bugprone-exception-escape): the driver is loaded by now
  void unmap(extent part) noexcept {
    for (auto each = by_end_.upper_bound(part.begin); each != by_end_.end();) {
      const std::size_t begin = each->first - each->second.bytes;
      if (begin >= part.end) return;
      owner().page_users().forget(start() + begin);
      ++page_calls;
      const bool gone = cuda_api().cuMemUnmap(start() + begin, each->second.bytes) == cu::success;
      if (gone) let_go(each->second);
      each = gone ? by_end_.erase(each) : std::next(each);
    }
  }

  static void let_go(const page& gone) {
    if (!gone.owned) return;
    ++page_calls;
    cuda_api().cuMemRelease(gone.handle);
  }

  std::size_t bytes_;
  long_lock lock_;
  std::map<std::size_t, page> by_end_;
};

std::unique_ptr<cuda_range> reserve(const std::shared_ptr<cuda_device>& device, std::size_t bytes) {
  const beside_captures scope(device->context());
  cu::address start = 0;
  const cu::status status =
      cuda_api().cuMemAddressReserve(&start, bytes, device->pages().smallest_bytes(), 0, 0);
  // All but the size is right, so an invalid value means too many addresses as well.
  if (status == cu::invalid_value || !cuda_api().got_memory(status, "cuMemAddressReserve"))
    return nullptr;
  return std::make_unique<cuda_range>(device, start, bytes);
}

}  // namespace

std::unique_ptr<region> reserve_cuda_range(const std::shared_ptr<cuda_device>& device,
                                           std::size_t bytes) {
  return reserve(device, bytes);
}

std::unique_ptr<region> stitch_cuda_pages(const std::shared_ptr<cuda_device>& device,
                                          std::span<const range_part> parts) {
  std::size_t bytes = 0;
  for (const range_part& each : parts) bytes += each.pages.size();
  std::unique_ptr<cuda_range> made = reserve(device, bytes);
  return made && made->borrow(parts) ? std::move(made) : nullptr;
}

std::unique_ptr<region> import_cuda_pages(const std::shared_ptr<cuda_device>& device,
                                          std::span<const shared_page> pages) {
  std::size_t bytes = 0;
  for (const shared_page& each : pages) bytes += each.bytes;
  std::unique_ptr<cuda_range> made = reserve(device, bytes);
  return made && made->import(pages) ? std::move(made) : nullptr;
}

}  // namespace weir::detail
