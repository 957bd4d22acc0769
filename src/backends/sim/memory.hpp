#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "backends/sim/driver.hpp"
#include "device/stream_state.hpp"

namespace weir::detail {

/// Shared with queued commands, so that one which comes too late is a fault and not a crash.
struct sim_storage {
  sim_history history;
  /// Pinned memory is real, since the host writes it.
  std::unique_ptr<std::byte, decltype(&std::free)> pinned{nullptr, &std::free};
};

class sim_region final : public region {
 public:
  sim_region(std::shared_ptr<device_state> device, sim_driver& driver,
             std::shared_ptr<sim_storage> storage, std::size_t bytes);
  ~sim_region() override;

  bool commit(std::size_t offset, std::size_t bytes) override;
  void decommit(std::size_t offset, std::size_t bytes) override;

  [[nodiscard]] const std::shared_ptr<sim_storage>& storage() const { return storage_; }

 private:
  [[nodiscard]] extent whole_pages(std::size_t offset, std::size_t bytes) const;

  sim_driver& driver_;
  std::shared_ptr<sim_storage> storage_;
  std::size_t bytes_;
};

/// The bytes that a command touches.
struct sim_bytes {
  explicit sim_bytes(const location& place);

  [[nodiscard]] sim_history::fault read(const sim_moment& now, void* to = nullptr) const;
  [[nodiscard]] sim_history::fault fill(const sim_moment& now, std::uint8_t value) const;
  [[nodiscard]] sim_history::fault write(const sim_moment& now, const void* from) const;

  std::shared_ptr<sim_storage> storage;
  extent bytes;
};

}  // namespace weir::detail
