#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "os/descriptor.hpp"

namespace weir::detail {

/// What goes over a socket with each file. Both ends are on one machine.
struct message {
  using tag = std::array<char, 8>;
  static constexpr tag of_buffer{'w', 'e', 'i', 'r', '-', 'b', '1'};
  static constexpr tag of_event{'w', 'e', 'i', 'r', '-', 'e', '1'};

  tag what{};
  std::uint64_t bytes = 0;
  std::uint64_t page_bytes = 0;
  std::array<char, 232> device{};
};

void send_message(int socket, const message& sent, const descriptor& file);
/// Throws `weir::error` unless it is of that kind.
message receive_message(int socket, const message::tag& expected, descriptor& file);

}  // namespace weir::detail
