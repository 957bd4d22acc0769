// Memory and events for another process, on `cuda` and `cpu`. Each `socket` is a connected one of
// the Unix domain, and each call sends or receives one message on it. They block until that is
// done, and throw `weir::error` if the socket fails or is closed, or the next message is another.
//
// One thread looks after all of a process's pending events, so the other side may hear of one a
// millisecond late. If a sender has died, only the streams that waited for its event hear of that,
// and not those that wait for them.
#pragma once

#include <cstddef>
#include <memory>

#include <weir/api.h>
#include <weir/device.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class shared_block;
}

/// One process's hold on a block that has pages of its own. They last until every process has let
/// go of them or ended. Letting go comes after the work on this side's streams, and the host does
/// not wait for that.
class WEIR_API shared_buffer {
 public:
  shared_buffer() = default;
  shared_buffer(const shared_buffer&) = delete;
  shared_buffer& operator=(const shared_buffer&) = delete;
  shared_buffer(shared_buffer&&) noexcept = default;
  shared_buffer& operator=(shared_buffer&&) noexcept = default;
  ~shared_buffer() = default;

  operator span() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept { return span(*this).size(); }
  void reset() noexcept { state_.reset(); }
  /// As `buffer::used_on`.
  void used_on(const stream& other);

 private:
  friend struct detail::access;

  std::shared_ptr<detail::shared_block> state_;
};

/// Only the process that allocated the block can send it.
WEIR_API void send(int socket, const shared_buffer& block);
/// The block is used on `on`, whose device must be the sender's.
[[nodiscard]] WEIR_API shared_buffer receive_buffer(int socket, const stream& on);

/// It does not wait for the event, which may be of any device.
WEIR_API void send(int socket, const event& point);
/// If the sender ends before the event is passed, `done` and `synchronize` throw `weir::error`.
/// A stream that waits for it goes on, and its next `synchronize` throws.
[[nodiscard]] WEIR_API event receive_event(int socket);

}  // namespace weir
