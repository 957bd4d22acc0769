#pragma once

#include <cstddef>
#include <memory>

#include "backends/metal/device.hpp"
#include "device/stream_state.hpp"
#include "os/host_pages.hpp"

namespace weir::detail {

/// Has Metal wire one buffer, whole: through a residency set where the system has them, and
/// otherwise by naming the buffer in a command.
class metal_pager final : public host_pager {
 public:
  metal_pager(metal_device& owner, objc::id buffer, std::byte* contents)
      : host_pager(contents), owner_(owner), buffer_(buffer) {}

  [[nodiscard]] objc::id buffer() const { return buffer_; }
  /// False if it is kept without a set.
  [[nodiscard]] bool renew_set() const;

  [[nodiscard]] bool divisible() const override { return false; }
  void drop_inherited(extent /*part*/) noexcept override {}  // Metal may share its pages
  void make_resident(extent part) override;
  void keep(extent part) override;
  // NOLINTNEXTLINE(bugprone-exception-escape)
  void let_go(extent part) noexcept override;

 private:
  metal_device& owner_;
  objc::id buffer_;
  objc::ref set_;
};

/// An `MTLBuffer`: a pool's segment, or an adopted one.
class metal_buffer final : public region {
 public:
  /// `contents` is null for private storage.
  metal_buffer(metal_device& owner, objc::ref buffer, std::byte* contents, bool host_may_touch)
      : region(owner.shared_from_this(), host_may_touch ? contents : nullptr),
        buffer_(std::move(buffer)),
        pages_(owner, buffer_.get(), contents) {}

  [[nodiscard]] objc::id handle() const { return buffer_.get(); }
  /// It keeps the buffer. Throws `weir::invalid_argument` for private storage.
  [[nodiscard]] std::shared_ptr<std::byte> bytes_at(std::size_t offset) const;

  [[nodiscard]] std::uintptr_t address() const override {
    return reinterpret_cast<std::uintptr_t>(pages_.start());
  }
  [[nodiscard]] std::uintptr_t address_space() const override {
    return address() != 0 ? 0 : reinterpret_cast<std::uintptr_t>(handle());
  }
  [[nodiscard]] pager* paging() const override { return &pages_; }

 private:
  objc::ref buffer_;
  mutable metal_pager pages_;
};

/// Throws `weir::invalid_argument` unless Metal can work on the place.
const metal_buffer& metal_buffer_at(const location& place);

inline std::shared_ptr<std::byte> metal_bytes(const location& place) {
  return metal_buffer_at(place).bytes_at(place.offset);
}

/// Null if there is no memory.
std::unique_ptr<region> allocate_metal_buffer(metal_device& owner, const segment_request& wanted);

}  // namespace weir::detail
