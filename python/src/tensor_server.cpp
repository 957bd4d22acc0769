#include "tensor_server.hpp"

#include <poll.h>
#include <unistd.h>

#include <list>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "backends/cuda/abi.hpp"
#include "tensor_messages.hpp"

namespace weir::python {
namespace {

using namespace detail;

using hold_on_pages = std::shared_ptr<const void>;

class tensor_server {
 public:
  tensor_server() : listening_(socket_at(name_, bind)) {
    if (!listening_ || listen(listening_.get(), SOMAXCONN) != 0)
      throw error("cannot open a socket to send tensors over");
    std::thread([this] { serve(); }).detach();
  }

  offer add(pool_state& from, std::uintptr_t address) {
    const std::lock_guard lock(offers_lock_);
    const auto [known, is_new] = numbers_.try_emplace(address, last_number_ + 1);
    if (is_new) offered_[++last_number_] = {&from, address};
    offered_block& block = offered_.at(known->second);
    block.until_mapped = keep_awake(block);
    if (!block.until_mapped) throw error("a tensor that sleeps cannot be sent; wake it first");
    return {.server = name_, .block = known->second};
  }

  void remove(std::uintptr_t address) {
    const std::lock_guard lock(offers_lock_);
    if (const auto known = numbers_.extract(address)) offered_.erase(known.mapped());
  }

  /// Answers those who have spoken.
  void settle() {
    const std::lock_guard lock(receivers_lock_);
    receivers_.remove_if([&](receiver& each) {
      try {
        for (pollfd asked{each.socket.get(), POLLIN, 0}; poll(&asked, 1, 0) > 0;) answer(each);
        return false;
      } catch (const std::exception&) {
        return true;  // it has ended, or finds the socket closed
      }
    });
  }

  /// Or a receiver would wait for ever at the socket of a parent that has ended.
  void repair_after_fork() {
    listening_ = {};
    for (receiver& each : receivers_) each.socket = {};
  }

 private:
  struct offered_block {
    pool_state* pool = nullptr;
    std::uintptr_t address = 0;
    hold_on_pages until_mapped = nullptr;
    std::weak_ptr<const void> any_hold{};
  };
  struct receiver {
    descriptor socket;
    std::multimap<std::uint64_t, hold_on_pages> mapped{};
  };

  static hold_on_pages keep_awake(offered_block& block) {
    hold_on_pages hold = block.any_hold.lock();
    if (!hold)
      block.any_hold = hold = block.pool->keep_awake(block.pool->at_address(block.address));
    return hold;
  }

  void serve() {
    for (;;) {
      try {
        std::vector<pollfd> watched{{listening_.get(), POLLIN, 0}};
        std::unique_lock lock(receivers_lock_);
        for (const receiver& each : receivers_) watched.push_back({each.socket.get(), POLLIN, 0});
        lock.unlock();
        poll(watched.data(), watched.size(), -1);
        if (watched.front().revents != 0) admit();
        settle();
      } catch (const std::exception&) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    }
  }

  void admit() {
    descriptor client(accept4(listening_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client) throw error("there is no room for another receiver");
    ucred who{};
    socklen_t size = sizeof(who);
    if (getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) != 0 || who.uid != geteuid())
      return;
    const timeval patience{10, 0};
    for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
      setsockopt(client.get(), SOL_SOCKET, way, &patience, sizeof(patience));
    const std::lock_guard lock(receivers_lock_);
    receivers_.push_back({std::move(client)});
  }

  void answer(receiver& asker) {
    receivers_word word;
    receive_value(asker.socket, word);
    if (word.what == receivers_word::has_unmapped) {
      if (const auto found = asker.mapped.find(word.block); found != asker.mapped.end())
        asker.mapped.erase(found);
      return;
    }
    const auto [pages, skipped] = export_pages(word.block, asker);
    for (const shared_page& each : pages)
      send_value(asker.socket, page_note{pages.size(), each.bytes, skipped}, each.file);
    if (pages.empty()) send_value(asker.socket, page_note{});
  }

  /// None if the block has been freed, or sleeps.
  std::pair<std::vector<shared_page>, std::size_t> export_pages(std::uint64_t number,
                                                                receiver& to) try {
    const std::lock_guard lock(offers_lock_);
    const auto found = offered_.find(number);
    if (found == offered_.end() || found->second.pool->device().is_gone()) return {};
    offered_block& offered = found->second;
    const hold_on_pages hold = keep_awake(offered);
    if (!hold) return {};
    const allocation block = offered.pool->at_address(offered.address);
    auto pages = block.base->export_pages({block.offset, block.offset + block.size});
    to.mapped.emplace(number, hold);
    offered.until_mapped.reset();
    return pages;
  } catch (const error&) {
    return {};  // the connection must last, for the blocks that are mapped already
  }

  std::uint64_t name_ =
      std::uint64_t{std::random_device()()} << 32 | static_cast<unsigned>(getpid());
  descriptor listening_;
  long_lock offers_lock_;
  std::uint64_t last_number_ = 0;
  std::map<std::uintptr_t, std::uint64_t> numbers_;
  std::map<std::uint64_t, offered_block> offered_;
  long_lock receivers_lock_;
  std::list<receiver> receivers_;
  fork_watch watch_{this, repair_only<tensor_server>};
};

/// Null until the first offer. Its thread runs until the process ends.
std::atomic<tensor_server*> running_server{nullptr};

}  // namespace

std::string offer_block(pool_state& from, void* address) {
  static tensor_server* const server = running_server = new tensor_server;
  const offer made = server->add(from, cu::as_address(address));
  return {reinterpret_cast<const char*>(&made), sizeof(made)};
}

void withdraw_offer(void* address) noexcept {
  if (tensor_server* const server = running_server) server->remove(cu::as_address(address));
}

void settle_offers() {
  if (tensor_server* const server = running_server) server->settle();
}

}  // namespace weir::python
