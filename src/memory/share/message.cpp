#include "memory/share/message.hpp"

#include <weir/error.hpp>

namespace weir::detail {
namespace {

std::string name_of(const message::tag& kind) {
  if (kind == message::of_buffer) return "a buffer";
  return kind == message::of_event ? "an event" : "something that is not weir's";
}

}  // namespace

void send_message(int socket, const message& sent, const descriptor& file) {
  send_with_file(socket, std::as_bytes(std::span(&sent, 1)), file);
}

message receive_message(int socket, const message::tag& expected, descriptor& file) {
  message got;
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&got, 1));
  file = receive_with_file(socket, bytes);
  if (got.what != expected)
    throw error("expected " + name_of(expected) + " on the socket, but got " + name_of(got.what));
  if (!file && (expected == message::of_event || got.bytes != 0)) {
    throw error(name_of(expected) + " came without its file. Is the socket of the Unix domain, " +
                "and may this process open another file?");
  }
  got.device.back() = 0;
  return got;
}

}  // namespace weir::detail
