#pragma once

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "backends/sim/driver.hpp"
#include "backends/sim/page_table.hpp"
#include "core/address_ranges.hpp"
#include "device/stream_state.hpp"
#include "os/system.hpp"

namespace weir::detail {

/// Shared with queued commands, so that one which comes too late is a fault and not a crash.
struct sim_storage {
  struct part {
    std::shared_ptr<sim_storage> range;
    extent pages;
  };

  struct handing_out {
    std::uint64_t time;
    const void* memory;  ///< Of the graph that got the block, or null.

    bool operator==(const handing_out&) const = default;
  };

  [[nodiscard]] bool is_lost_to(const sim_replay& command, extent bytes);

  /// If it is stitched, this follows only its addresses, and the parts have the contents.
  sim_history history;
  std::vector<part> parts;
  /// For the kinds that the host touches.
  std::unique_ptr<std::byte, void (*)(void*)> real{nullptr, os::free_aligned};
  bool on_device = true;
  long_lock handed_out_lock;
  address_ranges<handing_out> handed_out;
};

class sim_region final : public region {
 public:
  /// Null if the call is made to fail.
  static std::unique_ptr<region> stitch(std::shared_ptr<device_state> device, sim_driver& driver,
                                        std::span<const range_part> parts);

  sim_region(std::shared_ptr<device_state> device, sim_driver& driver,
             std::shared_ptr<sim_storage> storage, std::size_t bytes);
  /// A view of `viewed`.
  explicit sim_region(const sim_region* viewed);
  ~sim_region() override;

  [[nodiscard]] std::size_t reserved_bytes() const override { return bytes_; }
  void resize(std::size_t bytes) override;
  bool commit(extent part, std::size_t page_bytes) override;
  void decommit(extent pages) override;
  bool borrow(std::span<const range_part> parts) override;
  void note_handed_out(extent bytes, const graph_state* owner) override;
  std::unique_ptr<region> make_view() override { return std::make_unique<sim_region>(this); }
  void go_stale() noexcept override { stale_ = true; }

  [[nodiscard]] bool stale() const { return stale_; }
  [[nodiscard]] const std::shared_ptr<sim_storage>& storage() const { return storage_; }

 private:
  std::size_t count_whole_pages(extent pages);
  void unmap_aliases(extent pages);

  sim_driver& driver_;
  std::shared_ptr<sim_storage> storage_;
  std::atomic<std::size_t> bytes_;  // 0 in a view
  std::atomic<bool> stale_{false};
  std::size_t stitched_pages_ = 0;

  long_lock pages_lock_;  // for these two
  page_table pages_;
  std::vector<std::weak_ptr<sim_storage>> aliases_;
};

/// The bytes that a command touches.
class sim_bytes {
 public:
  explicit sim_bytes(const location& place);

  [[nodiscard]] sim_bytes first(std::size_t count) const {
    sim_bytes part = *this;
    part.bytes_.end = bytes_.begin + count;
    return part;
  }

  [[nodiscard]] sim_history::fault read(const sim_moment& now, void* to = nullptr) const;
  /// A read that is also a fault unless every byte has that value.
  [[nodiscard]] sim_history::fault expect(const sim_moment& now, std::uint8_t value) const;
  [[nodiscard]] sim_history::fault fill(const sim_moment& now, std::uint8_t value) const;
  /// Without `from`, the host has written real memory itself.
  [[nodiscard]] sim_history::fault write(const sim_moment& now, const void* from) const;
  [[nodiscard]] sim_history::fault copy(const sim_moment& now, const sim_bytes& from) const;

 private:
  template <class Visit>
  sim_history::fault for_each_part(extent wanted, const sim_moment& now, Visit visit) const;

  std::shared_ptr<sim_storage> storage_;
  extent bytes_;
  bool stale_;  // when the command was enqueued
};

}  // namespace weir::detail
