#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <weir/sim.hpp>
#include <weir/weir.hpp>

#include "core/sizes.hpp"
#include "device/access.hpp"

namespace weir::test {

using detail::gib;
using detail::kib;
using detail::mib;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

/// Holds a stream still until it is opened or destroyed. A `sim` stream is still anyway, unless the
/// host waits for it.
class gate {
 public:
  gate(const device& owner, const stream& held);
  gate(const gate&) = delete;
  gate& operator=(const gate&) = delete;
  ~gate() { open(); }

  void open();

 private:
  std::function<void()> open_;
};

/// Gives a stream that is not held every chance to run ahead. Never blocks for long.
void let_run(const stream& free_to_run);

/// Waits for the stream.
std::vector<std::uint8_t> contents(const stream& on, span memory);

void check_invariants(const pool& checked);

inline std::size_t offset_of(span memory) {
  return detail::access::locate(memory).offset;
}

bool overlap(span a, span b);

/// Runs all the work of a `sim` device, and gives its faults.
std::vector<std::string> faults_after_running(const device& simulated);

}  // namespace weir::test
