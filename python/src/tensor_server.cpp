#include "tensor_server.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "backends/cuda/abi.hpp"

namespace weir::python {
namespace {

using namespace detail;

struct offer {
  std::array<char, 8> tag{'w', 'e', 'i', 'r', '-', 't', '1'};
  std::uint64_t server = 0;
  std::uint64_t address = 0;
};

/// The answer is one of these for each page, or one without pages.
struct page_note {
  std::uint64_t pages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t skipped = 0;
};

template <class T>
void send_value(const descriptor& to, const T& value, const descriptor& file = {}) {
  send_with_file(to.get(), std::as_bytes(std::span(&value, 1)), file);
}

template <class T>
descriptor receive_value(const descriptor& from, T& value) {
  return receive_with_file(from.get(), std::as_writable_bytes(std::span(&value, 1)));
}

/// Calls `bind` or `connect`. The name is in no folder, and goes when its process does.
descriptor socket_at(std::uint64_t server, int (*call)(int, const sockaddr*, socklen_t)) {
  descriptor made(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un name{AF_UNIX, {}};
  ("weir-" + std::to_string(server)).copy(name.sun_path + 1, sizeof(name.sun_path) - 1);
  const bool worked =
      made && call(made.get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0;
  return worked ? std::move(made) : descriptor();
}

class tensor_server {
 public:
  tensor_server() : listening_(socket_at(name_, bind)) {
    if (!listening_ || listen(listening_.get(), SOMAXCONN) != 0)
      throw error("cannot open a socket to send tensors over");
    std::thread([this] { serve(); }).detach();
  }

  offer add(pool_state& from, std::uintptr_t address) {
    const std::lock_guard lock(lock_);
    offered_[address] = &from;
    return {.server = name_, .address = address};
  }

  /// Or a receiver would wait for ever at the socket of a parent that has ended.
  void repair_after_fork() { listening_ = {}; }

 private:
  void serve() {
    for (;;) {
      const descriptor client(accept4(listening_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      try {
        client ? answer(client) : std::this_thread::sleep_for(std::chrono::milliseconds(10));
      } catch (const std::exception&) {
        // The receiver finds the socket closed.
      }
    }
  }

  void answer(const descriptor& client) {
    ucred who{};
    socklen_t size = sizeof(who);
    if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) != 0 || who.uid != geteuid())
      return;
    const timeval patience{10, 0};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(client.get(), SOL_SOCKET, way, &patience, sizeof(patience));
    offer asked;
    receive_value(client, asked);
    std::unique_lock lock(lock_);
    pool_state* const from = offered_.at(asked.address);
    lock.unlock();
    const allocation block = from->at_address(asked.address);
    if (block.pool == nullptr || from->device().is_gone()) return send_value(client, page_note{});
    const auto [pages, skipped] =
        block.base->export_pages({block.offset, block.offset + block.size});
    for (const shared_page& each : pages)
      send_value(client, page_note{pages.size(), each.bytes, skipped}, each.file);
    if (pages.empty()) send_value(client, page_note{});
  }

  std::uint64_t name_ =
      std::uint64_t{std::random_device()()} << 32 | static_cast<unsigned>(getpid());
  descriptor listening_;
  long_lock lock_;
  std::map<std::uintptr_t, pool_state*> offered_;
  fork_watch watch_{this, repair_only<tensor_server>};
};

}  // namespace

std::string offer_block(pool_state& from, void* address) {
  static auto* const server = new tensor_server;  // its thread runs until the process ends
  const offer made = server->add(from, cu::as_address(address));
  return {reinterpret_cast<const char*>(&made), sizeof(made)};
}

std::shared_ptr<void> open_offered_block(device_state& on, const std::string& handle) {
  offer asked;
  if (handle.size() != sizeof(asked) || !handle.starts_with(asked.tag.data()))
    throw error("this tensor comes from a process that does not run on weir; both or neither must");
  std::memcpy(&asked, handle.data(), sizeof(asked));
  const descriptor sender = socket_at(asked.server, connect);
  if (!sender) throw error("the process that sent this tensor has ended, or cannot be reached");
  send_value(sender, asked);
  std::vector<shared_page> pages;
  page_note note;
  do {
    descriptor file = receive_value(sender, note);
    if (!file) throw error("the sender has freed this tensor, or is asleep");
    pages.push_back({std::move(file), note.bytes});
  } while (pages.size() < note.pages);
  const std::shared_ptr<region> mapped = on.import_pages(std::move(pages));
  if (!mapped) throw std::bad_alloc();
  return {mapped, cu::as_pointer(mapped->address() + note.skipped)};
}

}  // namespace weir::python
