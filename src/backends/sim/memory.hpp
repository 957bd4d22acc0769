#pragma once

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <memory>

#include "backends/sim/driver.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// Shared with queued commands, so that one which comes too late is a fault and not a crash.
struct sim_storage {
  sim_history history;
  /// For the kinds that the host touches.
  std::unique_ptr<std::byte, decltype(&std::free)> real{nullptr, &std::free};
  bool on_device = true;
};

class sim_region final : public region {
 public:
  sim_region(std::shared_ptr<device_state> device, sim_driver& driver,
             std::shared_ptr<sim_storage> storage, std::size_t bytes);
  /// A view of `viewed`.
  explicit sim_region(const sim_region* viewed);
  ~sim_region() override;

  [[nodiscard]] std::size_t reserved_bytes() const override { return bytes_; }
  void resize(std::size_t bytes) override;
  bool commit(std::size_t offset, std::size_t bytes) override;
  void decommit(std::size_t offset, std::size_t bytes) override;
  std::unique_ptr<region> make_view() override { return std::make_unique<sim_region>(this); }
  void go_stale() noexcept override { stale_ = true; }

  [[nodiscard]] bool stale() const { return stale_; }
  [[nodiscard]] const std::shared_ptr<sim_storage>& storage() const { return storage_; }

 private:
  [[nodiscard]] extent whole_pages(std::size_t offset, std::size_t bytes) const;

  sim_driver& driver_;
  std::shared_ptr<sim_storage> storage_;
  std::atomic<std::size_t> bytes_;  // 0 in a view
  std::atomic<bool> stale_{false};
};

/// The bytes that a command touches.
struct sim_bytes {
  explicit sim_bytes(const location& place);

  [[nodiscard]] sim_history::fault read(const sim_moment& now, void* to = nullptr) const;
  [[nodiscard]] sim_history::fault fill(const sim_moment& now, std::uint8_t value) const;
  [[nodiscard]] sim_history::fault write(const sim_moment& now, const void* from) const;
  /// For memory that is not real.
  [[nodiscard]] sim_history::fault copy(const sim_moment& now, const sim_bytes& from) const;

  std::shared_ptr<sim_storage> storage;
  extent bytes;
  bool stale;  ///< When the command was enqueued.
};

}  // namespace weir::detail
