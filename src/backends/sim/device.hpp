#pragma once

#include <cstdint>
#include <memory>

#include <weir/sim.hpp>

#include "backends/sim/driver.hpp"
#include "device/backend.hpp"

namespace weir::detail {

class sim_device final : public device_state {
 public:
  explicit sim_device(const sim::options& chosen);

  memory_traits traits(memory kind) override;
  std::shared_ptr<stream_state> make_stream(stream_options options) override;
  std::unique_ptr<region> allocate(const segment_request& wanted) override;
  std::unique_ptr<region> reserve(std::size_t bytes, std::size_t room_bytes) override;
  std::unique_ptr<region> stitch(std::span<const range_part> parts) override;
  [[nodiscard]] std::int64_t spare_mappings() const override {
    return driver.most_stitched_pages -
           as_signed(driver.stitched_bytes / std::max(driver.options().page_bytes, granule));
  }
  [[nodiscard]] std::size_t shared_page_bytes() override {
    return driver.shares ? std::max(driver.options().page_bytes, granule)
                         : device_state::shared_page_bytes();
  }
  std::unique_ptr<region> allocate_shared(std::size_t bytes) override {
    return allocate({.bytes = bytes});
  }
  bool wait_for_all_work() override {
    driver.host_waits_for_all();
    return true;
  }

  sim_driver driver;

 private:
  ledger spill_ledger_{max_bytes};  // spilled bytes are as unreal as the device's
};

sim_driver& driver_of(const device& owner);

/// Enqueues a read that is a fault unless the last write to every byte was a fill with `value`.
void sim_expect(const stream& on, span memory, std::uint8_t value);
/// Declares that the host writes to pinned memory now.
void sim_host_write(span memory);

}  // namespace weir::detail
