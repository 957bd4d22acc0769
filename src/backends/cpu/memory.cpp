#include "backends/cpu/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <weir/error.hpp>

#include "backends/cpu/poison.hpp"
#include "core/process_exit.hpp"
#include "core/sizes.hpp"

namespace weir::detail {
namespace {

class cpu_range final : public region {
 public:
  cpu_range(std::shared_ptr<device_state> device, std::byte* start, std::size_t bytes)
      : region(std::move(device), start), bytes_(bytes) {
    if (sanitizer_is_active()) poison_ = std::make_shared<poison_map>(start);
  }

  ~cpu_range() override {
    if (process_is_exiting()) return;  // a stream's thread may still be at work
    if (poison_) poison_->unpoison(0, high_water_);
    munmap(host(), bytes_);
  }

  bool commit(std::size_t offset, std::size_t bytes) override {
    if (mprotect(host() + offset, bytes, PROT_READ | PROT_WRITE) != 0) {
      if (errno == ENOMEM) return false;
      fail("mprotect");
    }
    high_water_ = std::max(high_water_, offset + bytes);
    if (poison_) poison_->poison(offset, bytes);
    return true;
  }

  // The pages stay accessible. Protecting each hole would split the mapping, and a process may have
  // only about 65,000 of those.
  void decommit(std::size_t offset, std::size_t bytes) override {
    if (madvise(host() + offset, bytes, MADV_DONTNEED) != 0) fail("madvise");
  }

  std::shared_ptr<void> poison_later(std::size_t offset, std::size_t bytes) override {
    return poison_->poison_later(offset, bytes);
  }

  void unpoison(std::size_t offset, std::size_t bytes) override {
    poison_->unpoison(offset, bytes);
  }

 private:
  [[noreturn]] static void fail(const std::string& call) {
    throw error(call + " failed: " + std::generic_category().message(errno));
  }

  std::size_t bytes_;
  std::size_t high_water_ = 0;
  std::shared_ptr<poison_map> poison_;
};

}  // namespace

std::size_t cpu_page_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

std::unique_ptr<region> reserve_cpu_range(std::shared_ptr<device_state> device, std::size_t bytes,
                                          std::size_t alignment) {
  bytes = round_up(bytes, cpu_page_bytes());
  const std::size_t slack = excess(alignment, cpu_page_bytes());
  void* const mapped =
      mmap(nullptr, bytes + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;  // NOLINT(performance-no-int-to-ptr)
  const auto address = reinterpret_cast<std::uintptr_t>(mapped);
  const std::size_t front = round_up(address, alignment) - address;
  std::byte* const start = static_cast<std::byte*>(mapped) + front;
  if (front != 0) munmap(mapped, front);
  if (front != slack) munmap(start + bytes, slack - front);
  return std::make_unique<cpu_range>(std::move(device), start, bytes);
}

}  // namespace weir::detail
