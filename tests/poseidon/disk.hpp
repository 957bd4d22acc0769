#pragma once

#include <cstddef>

namespace weir::test {

/// While it lives, the calls that change files start to fail, and none works again. So not even the
/// clean-up runs, as after a kill. A write that is cut leaves every second 512 bytes behind.
class failing_disk {
 public:
  explicit failing_disk(std::size_t calls_before);
  failing_disk(const failing_disk&) = delete;
  failing_disk& operator=(const failing_disk&) = delete;
  ~failing_disk();
};

/// While it lives, drafts have names, as on a network's file system.
class named_drafts {
 public:
  named_drafts();
  named_drafts(const named_drafts&) = delete;
  named_drafts& operator=(const named_drafts&) = delete;
  ~named_drafts();
};

}  // namespace weir::test
