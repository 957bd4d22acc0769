// Memory from the operating system, and its pages.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "os/pager.hpp"

namespace weir::detail {

/// Pages are huge only where a whole aligned one comes and goes at once.
inline constexpr std::size_t huge_page_bytes = 2 * mib;

std::size_t host_page_bytes();

/// The most addresses that the process may have, as `ulimit -v` sets it.
std::size_t address_limit_bytes();

/// An address with `room_bytes` after it that nothing is likely to take, or null. It reserves none.
void* roomy_address(std::size_t room_bytes);
/// Whether such an address can be had. ThreadSanitizer, for one, keeps them for itself.
bool mappings_go_where_asked();

/// Over memory that somebody else owns. It keeps pages by locking them.
class host_pager : public pager {
 public:
  explicit host_pager(std::byte* start) : start_(start) {}

  [[nodiscard]] std::byte* start() const { return start_; }

  void make_resident(extent part) override;
  void keep(extent part) override;
  void let_go(extent part) noexcept override;
  [[nodiscard]] std::size_t resident_bytes(extent part) const override;
  void evict(extent part) noexcept override;
  void drop_inherited(extent part) noexcept override { host_pager::evict(part); }

 private:
  std::byte* start_;
};

/// A private anonymous mapping of whole pages, which are huge ones where the system has them.
class anonymous_pages final : public host_pager {
 public:
  // These give null if there are no addresses or no memory.
  static std::unique_ptr<anonymous_pages> reserve(std::size_t bytes, std::size_t alignment,
                                                  void* hint = nullptr);
  static std::unique_ptr<anonymous_pages> allocate(std::size_t bytes, std::size_t alignment);

  anonymous_pages(std::byte* start, std::size_t bytes) : host_pager(start), bytes_(bytes) {}
  anonymous_pages(const anonymous_pages&) = delete;
  anonymous_pages& operator=(const anonymous_pages&) = delete;
  /// Unmaps them, unless the process is exiting: a stream may still be at work then.
  ~anonymous_pages() override;

  [[nodiscard]] std::size_t size() const { return bytes_; }

  /// Moves the end, unless the addresses there are taken. Both sizes are whole pages.
  void resize(std::size_t bytes);

  /// False if there is no memory.
  bool commit(extent part);
  /// Throws `weir::error` if the pages stay, as locked ones do.
  void decommit(extent part);
  /// Puts the part's pages at `to`, which is committed, as far as the system allows. Both places
  /// stay usable, whatever they hold. Gives the number of system calls.
  std::size_t hand_over(extent part, std::byte* to) noexcept;

 private:
  std::atomic<std::size_t> bytes_;
};

}  // namespace weir::detail
