// PyTorch sends a tensor to another process as bytes, and CUDA shares pages only as open files. So
// those bytes name a socket, at which a thread of the sender's hands out the files.
//
// A receiver keeps one connection to each sender, and says on it when it lets go of a block. The
// sender thus knows which pages must stay awake, also if the receiver is killed.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "os/descriptor.hpp"

namespace weir::python {

/// What PyTorch gets to send.
struct offer {
  std::array<char, 8> tag{'w', 'e', 'i', 'r', '-', 't', '2'};
  std::uint64_t server = 0;
  std::uint64_t block = 0;  ///< Unlike its address, this is never used again.
};

struct receivers_word {
  enum : std::uint64_t { maps, has_unmapped } what = maps;
  std::uint64_t block = 0;
};

/// The answer to `maps` is one of these for each page, or one without pages.
struct page_note {
  std::uint64_t pages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t skipped = 0;
};

template <class T>
void send_value(const detail::descriptor& to, const T& value, const detail::descriptor& file = {}) {
  send_with_file(to.get(), std::as_bytes(std::span(&value, 1)), file);
}

template <class T>
detail::descriptor receive_value(const detail::descriptor& from, T& value) {
  return detail::receive_with_file(from.get(), std::as_writable_bytes(std::span(&value, 1)));
}

/// Calls `bind` or `connect`. The name is in no folder, and goes when its process does.
inline detail::descriptor socket_at(std::uint64_t server,
                                    int (*call)(int, const sockaddr*, socklen_t)) {
  detail::descriptor made(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name{AF_UNIX, {}};
  ("weir-" + std::to_string(server)).copy(name.sun_path + 1, sizeof(name.sun_path) - 1);
  const bool worked =
      made && call(made.get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0;
  return worked ? std::move(made) : detail::descriptor();
}

}  // namespace weir::python
