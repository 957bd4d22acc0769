#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weir/stream.hpp>

namespace weir {

namespace detail {
class device_state;
}

struct device_info {
  std::string name;  ///< What `weir::open` takes.
  std::string description;
  std::size_t memory_bytes = 0;
};

/// Copies refer to the same device. It stays open while any stream, pool or buffer needs it.
class device {
 public:
  // There is no move, so that a device is never empty.
  device(const device&) = default;
  device& operator=(const device&) = default;
  ~device() = default;

  [[nodiscard]] const device_info& info() const noexcept;
  [[nodiscard]] stream make_stream(stream_options options = {}) const;

 private:
  friend struct detail::access;

  explicit device(std::shared_ptr<detail::device_state> state) noexcept
      : state_(std::move(state)) {}

  std::shared_ptr<detail::device_state> state_;
};

/// Opens `cpu`, `sim` or `opencl[:N]`. One name gives one device, except that each `sim` is new.
/// Throws `weir::invalid_argument` for an unknown name and `weir::error` for a missing device.
[[nodiscard]] device open(std::string_view name);

/// Opens the first GPU, or `cpu` if there is none.
[[nodiscard]] device open();

struct unavailable_backend {
  std::string name;
  std::string reason;
};

struct device_list {
  std::vector<device_info> devices;
  std::vector<unavailable_backend> unavailable;
};

/// What `open` can open on this machine, and why it cannot open the rest.
[[nodiscard]] device_list list_devices();

}  // namespace weir
