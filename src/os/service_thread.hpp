#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/locks.hpp"

namespace weir::detail {

/// One thread that looks after any number of things that will be ready some time. It looks often
/// just after something has happened, and once a millisecond later on. It runs only while it has
/// something to look after.
class service_thread {
 public:
  /// Returns whether to call it again. It does not throw.
  using look = std::function<bool()>;

  // There are two, since a driver may hold a release until the device is idle, and the device may
  // be waiting for a signal.
  static service_thread& for_releases();
  static service_thread& for_signals();

  /// `added` is called and destroyed on that thread, unless the process exits first. Throws
  /// `std::system_error` if there is no thread to be had.
  void add(look added);
  /// A simulation that has set `to_other_callers` gets no thread, and calls this in its place.
  /// Returns whether anything is left.
  bool look_at_all();

 private:
  void serve() noexcept;

  long_lock lock_;
  std::vector<look> added_;
  std::vector<look>* watched_ = new std::vector<look>;  // only by that thread
  bool has_news_ = false;
  std::uint32_t running_in_ = 0;  // a generation
};

}  // namespace weir::detail
