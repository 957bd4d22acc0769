// What a back end implements: a device, its memory, and (in stream_state.hpp) its streams.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <weir/device.hpp>

#include "core/locks.hpp"
#include "core/lowered_bounds.hpp"
#include "device/backend_kind.hpp"
#include "device/capture_book.hpp"
#include "device/kinds.hpp"
#include "device/ledger.hpp"
#include "device/stacks.hpp"
#include "os/descriptor.hpp"
#include "os/pager.hpp"

namespace weir {
class pool;
}

namespace weir::detail {

class device_state;
class graph_state;
class region;
class stream_state;

/// Whole pages of a range.
struct range_part {
  region* range;
  extent pages;
};

/// A page as another process can get it.
struct shared_page {
  descriptor file;
  std::size_t bytes;
};

/// What lives while the program holds a device or one of its streams. Pools keep a device open, so
/// the device itself cannot own one.
struct default_pools {
  std::shared_ptr<device_state> device;
  std::array<std::shared_ptr<pool>, memory_kinds> by_kind;
  brief_lock lock;
};

/// One piece of memory from the driver, or one reserved range of addresses.
/// Destroying it gives it back, unless the driver is gone. One thread at a time resizes a range or
/// commits pages, while others may decommit.
class region {
 public:
  region(std::shared_ptr<device_state> device, std::byte* host);
  region(const region&) = delete;
  region& operator=(const region&) = delete;
  virtual ~region() = default;

  [[nodiscard]] device_state& device() const { return *device_; }
  /// Unlike its address, this is never used again.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  /// Null if the host cannot address the memory.
  [[nodiscard]] std::byte* host() const { return host_; }

  /// What alignment is relative to; 0 if the back end hides addresses.
  [[nodiscard]] virtual std::uintptr_t address() const;
  /// Two regions can share bytes only if this is equal. It is 0 wherever addresses are known.
  [[nodiscard]] virtual std::uintptr_t address_space() const;

  /// For ranges: how many addresses it has.
  [[nodiscard]] virtual std::size_t reserved_bytes() const { return 0; }
  /// For ranges: moves their end to a whole number of pages, if it can. No page past it has memory.
  virtual void resize(std::size_t /*bytes*/) {}
  /// For ranges: puts memory behind addresses that have none, in pages of `page_bytes`, a multiple
  /// of the smallest. The last page has what is left. False if the driver has no memory.
  virtual bool commit(extent part, std::size_t page_bytes);
  /// For ranges: takes whole pages away again. No stitched region may still have one of them.
  /// A stitched region gives up all its pages at once.
  virtual void decommit(extent pages);
  /// For `page_kind::movable`: as a `decommit` there and a `commit` here, but the pages need not be
  /// faulted in again. If it fails, the other range keeps them.
  virtual bool move_here(std::size_t offset, region& from, extent pages);

  /// For a stitched region that has given up its pages: maps these. False if there is no memory.
  virtual bool borrow(std::span<const range_part> parts);
  /// The pages under the bytes, and how far into the first of them the bytes begin.
  virtual std::pair<std::vector<shared_page>, std::size_t> export_pages(extent bytes);
  /// Where the kind `watches_blocks`, while `allocations_need_attention`. `owner` may be null.
  virtual void note_handed_out(extent /*bytes*/, const graph_state* /*owner*/) {}

  /// Null if the driver hides the pages.
  [[nodiscard]] virtual pager* paging() const { return nullptr; }

  /// For kinds that are `poisoned`: the bytes become invalid when the result is destroyed, unless
  /// `unpoison` has claimed them since.
  virtual std::shared_ptr<void> poison_later(std::size_t offset, std::size_t bytes);
  virtual void unpoison(std::size_t offset, std::size_t bytes);

  /// For back ends that report stale spans: another region for the same memory, which works until
  /// it is told to `go_stale`. Others give null.
  virtual std::unique_ptr<region> make_view() { return nullptr; }
  virtual void go_stale() noexcept {}
  /// For back ends with a handle for each block: another region for the same memory, whose blocks
  /// may overlap this one's while both are in use. Others give null.
  virtual std::unique_ptr<region> make_overlay() { return nullptr; }

 protected:
  /// For views, which share the id.
  explicit region(const region* viewed);

 private:
  std::shared_ptr<device_state> device_;
  std::byte* host_;
  std::uint64_t id_;
};

/// How free pages can come to serve a block that does not fit between their neighbours.
enum class page_kind {
  /// They are all of the smallest size, and can be moved once nothing uses them.
  movable,
  /// Each is an object of the driver's, costs the same calls whatever its size, and can be mapped
  /// at further addresses.
  handles,
};

/// Back ends add each call of this thread's that takes, maps, unmaps or returns pages.
inline thread_local std::size_t page_calls = 0;

/// How one kind of memory behaves on a device.
struct memory_traits {
  ledger* account = nullptr;
  std::size_t page_bytes = 0;  ///< The smallest; 0 without virtual memory.
  page_kind pages = page_kind::movable;
  bool ranges_grow = false;  ///< Whether `region::resize` mostly works.
  lowered_bounds lowered{};
  std::size_t largest_allocation = SIZE_MAX;
  std::size_t segment_step = 1;  ///< The driver may round a segment up to a multiple of this.
  std::size_t alignment = 1;     ///< That every block needs.
  bool poisoned = false;         ///< Whether a sanitizer wants to know what is free.
  /// Whether the driver may wait for all the device's work when it takes such memory back.
  bool release_waits_for_device = false;
  bool watches_blocks = false;
  /// Whether a block of a segment has a handle that can do less than the segment's own.
  bool has_sub_buffers = false;
  /// Whether the host must leave a whole allocation alone while a kernel uses any part of it.
  bool is_taken_whole = false;
};

struct segment_request {
  memory kind = memory::device;
  std::size_t bytes = 0;
  /// If the host can address the memory, its address is a multiple of this.
  std::size_t alignment = 1;
  /// Otherwise, memory that the device shares with the host is an anonymous mapping.
  bool driver_allocated = false;
  /// It is never divided, and has no bytes beyond those asked for.
  bool is_one_block = false;
};

/// Functions that return a region give null when the driver is out of memory, and throw
/// `weir::error` for any other failure.
class device_state : public std::enable_shared_from_this<device_state> {
 public:
  /// Contexts on one piece of hardware share `account`.
  device_state(backend_kind backend, device_info info, std::shared_ptr<ledger> account);
  device_state(const device_state&) = delete;
  device_state& operator=(const device_state&) = delete;
  virtual ~device_state() = default;

  [[nodiscard]] backend_kind backend() const { return backend_; }
  [[nodiscard]] bool is_gone() const noexcept { return driver_is_gone(backend_); }
  [[nodiscard]] const device_info& info() const { return info_; }

  /// Which one it is, whatever its number in this process.
  [[nodiscard]] virtual std::string hardware() const { return info_.description; }

  [[nodiscard]] ledger& account() const { return *account_; }
  [[nodiscard]] kernel_stacks& stacks() { return stacks_; }
  /// Brings the ledger up to date with what others have taken, if the driver tells.
  virtual void reconcile() {}
  /// While one of its streams is captured, nobody may wait for the device or give memory back.
  [[nodiscard]] bool capturing() const { return captures_.any_declared(); }
  [[nodiscard]] capture_book& captures() { return captures_; }
  /// Also for the work of streams that weir does not know. False if the back end cannot.
  virtual bool wait_for_all_work() { return false; }
  /// Whether memory may go back now, though the program has not asked for that and no request needs
  /// it. It may take a brief time to find out.
  virtual bool allows_a_release() { return !capturing(); }
  /// Whether its streams can copy to and from the other's memory, and wait for its events.
  [[nodiscard]] virtual bool reaches(const device_state& other) const { return &other == this; }

  /// Throws `weir::invalid_argument` for a kind that the device lacks.
  virtual memory_traits traits(memory kind) = 0;
  virtual std::shared_ptr<stream_state> make_stream(stream_options options) = 0;
  virtual std::unique_ptr<region> allocate(const segment_request& wanted) = 0;
  /// For kinds with pages: addresses without memory, best where they can grow to `room_bytes`.
  virtual std::unique_ptr<region> reserve(std::size_t bytes, std::size_t room_bytes);
  /// For `page_kind::handles`: those pages once more, one after another at new addresses.
  virtual std::unique_ptr<region> stitch(std::span<const range_part> parts);
  /// How many more pages it may map before it has its share of what the machine allows. It can be
  /// negative, and asks no driver.
  [[nodiscard]] virtual std::int64_t spare_mappings() const { return INT64_MAX; }

  // For back ends that share memory between processes. Others throw `weir::invalid_argument`.

  [[nodiscard]] virtual std::size_t shared_page_bytes();
  /// Zeros, in one page that can be exported. `bytes` is a multiple of the above.
  virtual std::unique_ptr<region> allocate_shared(std::size_t bytes);
  virtual std::unique_ptr<region> import_pages(std::vector<shared_page> pages);

  // For back ends whose pagers are not divisible, since the driver does the keeping.

  /// Reminds the driver of what is kept, without waiting.
  virtual void renew(const std::vector<pager*>& /*kept*/) {}
  /// Expires when the commands enqueued so far are done.
  virtual std::weak_ptr<void> queued_work() { return {}; }

  /// Starts one if there is none.
  std::shared_ptr<default_pools> share_default_pools();
  /// For callers that hold the device or one of its streams.
  [[nodiscard]] default_pools& current_default_pools() const { return *current_pools_; }

  /// Counts the times that the program has waited for all the work of one of its streams.
  std::atomic<std::uint32_t> synchronizations{0};

  /// Small numbers for the streams that exist, so that a pool finds a stream's records by index.
  std::uint32_t take_slot();
  void return_slot(std::uint32_t slot) noexcept;

 protected:
  [[noreturn]] void refuse_kind(memory kind) const;

 private:
  [[noreturn]] void refuse_sharing() const;

  backend_kind backend_;
  device_info info_;
  std::shared_ptr<ledger> account_;
  kernel_stacks stacks_;
  capture_book captures_;
  brief_lock pools_mutex_;
  std::weak_ptr<default_pools> pools_;
  default_pools* current_pools_ = nullptr;
  brief_lock slots_mutex_;
  std::uint32_t slot_count_ = 0;
  std::vector<std::uint32_t> free_slots_;
};

}  // namespace weir::detail
