// A guest has no operating system, and talks through Bochs's ports.
#pragma once

#include <cstdint>
#include <string_view>

namespace weir::test {

inline void send(std::uint16_t port, std::string_view text) {
  for (const char each : text) asm volatile("outb %0, %1" : : "a"(each), "d"(port));
}

inline void end_guest(bool is_right) {
  send(0xE9, is_right ? "\nthe results are right\n" : "\nthe results are wrong\n");
  send(0x8900, "Shutdown");
}

}  // namespace weir::test
