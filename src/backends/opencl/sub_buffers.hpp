#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/opencl/api.hpp"
#include "core/address_table.hpp"
#include "core/locks.hpp"
#include "core/sizes.hpp"
#include "device/backend.hpp"

namespace weir::detail {

/// The sub-buffers of one segment, each made when it is first asked for. Nothing tells of a free,
/// and they outlast their blocks, so a frame that repeats finds them made. One is known to be out
/// of use once another has been asked for over any of its bytes, and those go when there are many,
/// at a moment when the device allows it.
class sub_buffers {
 public:
  sub_buffers(device_state& owner, cl_mem parent) : owner_(owner), parent_(parent) {}

  cl_mem of(extent block);

 private:
  /// How many may be kept beyond those that could be in use. Some drivers search a list of them.
  static constexpr std::size_t most_spare = 512;

  struct release {
    void operator()(cl_mem unused) const;
  };
  struct part {
    extent bytes;
    std::uint64_t asked_at;
    std::unique_ptr<_cl_mem, release> buffer;
  };

  /// The key under which it is listed, or else would be.
  [[nodiscard]] std::uintptr_t key_of(extent block) const;
  cl_mem add(extent block);
  void drop_the_unused();

  device_state& owner_;
  cl_mem parent_;
  long_lock lock_;
  std::vector<part> parts_;
  address_table<std::size_t> places_;  // in that list
  std::uint64_t questions_ = 0;
  std::size_t drop_at_ = most_spare;
};

}  // namespace weir::detail
