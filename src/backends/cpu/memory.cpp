#include "backends/cpu/memory.hpp"

#include <algorithm>

#include <weir/error.hpp>

#include "backends/cpu/poison.hpp"
#include "os/host_pages.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

class cpu_range final : public region {
 public:
  cpu_range(std::shared_ptr<device_state> device, std::unique_ptr<anonymous_pages> pages)
      : region(std::move(device), pages->start()), pages_(std::move(pages)) {
    if (sanitizer_is_active()) poison_ = std::make_shared<poison_map>(host());
  }

  ~cpu_range() override {
    if (poison_ && !process_is_exiting()) poison_->unpoison(0, high_water_);
  }

  [[nodiscard]] pager* paging() const override { return pages_.get(); }

  [[nodiscard]] std::size_t reserved_bytes() const override { return pages_->size(); }

  void resize(std::size_t bytes) override {
    if (poison_ && bytes < high_water_) poison_->unpoison(bytes, high_water_ - bytes);
    high_water_ = std::min(high_water_, bytes);
    pages_->resize(bytes);
  }

  bool commit(extent part, std::size_t /*page_bytes*/) override {
    ++page_calls;
    if (!pages_->commit(part)) return false;
    high_water_ = std::max(high_water_, part.end);
    if (poison_) poison_->poison(part.begin, part.size());
    return true;
  }

  void decommit(extent pages) override {
    ++page_calls;
    pages_->decommit(pages);
  }

  bool move_here(std::size_t offset, region& from, extent pages) override {
    const extent here{offset, offset + pages.size()};
    if (!commit(here, 0)) return false;
    page_calls += static_cast<cpu_range&>(from).pages_->hand_over(pages, host() + offset);
    try {
      from.decommit(pages);
    } catch (const error&) {
      decommit(here);
      throw;
    }
    return true;
  }

  std::shared_ptr<void> poison_later(std::size_t offset, std::size_t bytes) override {
    return poison_->poison_later(offset, bytes);
  }

  void unpoison(std::size_t offset, std::size_t bytes) override {
    poison_->unpoison(offset, bytes);
  }

 private:
  std::unique_ptr<anonymous_pages> pages_;
  std::size_t high_water_ = 0;
  std::shared_ptr<poison_map> poison_;
};

class cpu_shared_memory final : public region {
 public:
  cpu_shared_memory(std::shared_ptr<device_state> device, std::byte* first, shared_page page)
      : region(std::move(device), first), page_(std::move(page)) {}

  ~cpu_shared_memory() override {
    if (!process_is_exiting()) unmap_shared(host(), page_.bytes);
  }

  std::pair<std::vector<shared_page>, std::size_t> export_pages(extent bytes) override {
    std::vector<shared_page> only;
    only.push_back({duplicate(page_.file.get()), page_.bytes});
    return {std::move(only), bytes.begin};
  }

 private:
  shared_page page_;
};

}  // namespace

std::unique_ptr<region> map_cpu_page(std::shared_ptr<device_state> device, shared_page page) {
  std::byte* const first = page.file ? map_shared(page.file, page.bytes) : nullptr;
  if (first == nullptr) return nullptr;
  return std::make_unique<cpu_shared_memory>(std::move(device), first, std::move(page));
}

std::unique_ptr<region> reserve_cpu_range(std::shared_ptr<device_state> device, std::size_t bytes,
                                          std::size_t alignment, void* hint) {
  auto pages = anonymous_pages::reserve(bytes, alignment, hint);
  return pages ? std::make_unique<cpu_range>(std::move(device), std::move(pages)) : nullptr;
}

}  // namespace weir::detail
