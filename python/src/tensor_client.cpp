#include "tensor_client.hpp"

#include <cstring>
#include <list>
#include <mutex>

#include <weir/error.hpp>

#include "core/weak_cache.hpp"
#include "tensor_messages.hpp"

namespace weir::python {
namespace {

using namespace detail;

class connection {
 public:
  explicit connection(std::uint64_t server) : socket_(socket_at(server, connect)) {
    if (!socket_) throw error("the process that sent this tensor has ended, or cannot be reached");
  }

  /// Gives the pages, and how far into the first of them the block begins.
  std::pair<std::vector<shared_page>, std::size_t> ask_for(std::uint64_t block) {
    const std::lock_guard lock(lock_);
    send_value(socket_, receivers_word{receivers_word::maps, block});
    std::vector<shared_page> pages;
    page_note note;
    do {
      descriptor file = receive_value(socket_, note);
      pages.push_back({std::move(file), note.bytes});
    } while (pages.size() < note.pages);
    if (note.pages == 0)
      throw error("the sender has freed this tensor, is asleep, or cannot export its pages");
    return {std::move(pages), note.skipped};
  }

  void let_go_of(std::uint64_t block) noexcept try {
    const std::lock_guard lock(lock_);
    if (socket_) send_value(socket_, receivers_word{receivers_word::has_unmapped, block});
  } catch (const std::exception&) {
    // The sender has ended.
  }

  /// A child has none of the mappings.
  void repair_after_fork() { socket_ = {}; }

 private:
  long_lock lock_;
  descriptor socket_;
  fork_watch watch_{this, repair_only<connection>};
};

struct received_block {
  ~received_block() {
    mapped.reset();
    sender->let_go_of(number);
  }

  std::shared_ptr<connection> sender;
  std::uint64_t number;
  std::unique_ptr<region> mapped = nullptr;
};

/// Nobody may wait for the GPU during a capture, so the block is then left to a later call.
void unmap_when_idle(cuda_device& gpu, std::list<std::shared_ptr<received_block>>& dropped) {
  static long_lock lock;
  static auto* const waiting = new std::list<std::shared_ptr<received_block>>;
  std::unique_lock held(lock);
  for (auto each = waiting->begin(); each != waiting->end();) {
    const auto next = std::next(each);
    if (&(*each)->mapped->device() == &gpu) dropped.splice(dropped.end(), *waiting, each);
    each = next;
  }
  held.unlock();
  if (gpu.wait_until_idle()) return dropped.clear();
  held.lock();
  waiting->splice(waiting->end(), dropped);
}

}  // namespace

std::shared_ptr<void> open_offered_block(cuda_device& on, const std::string& handle) {
  offer asked;
  if (handle.size() != sizeof(asked) || !handle.starts_with(asked.tag.data())) {
    throw error(
        "this tensor comes from a process that does not run on this version of weir; both or "
        "neither must");
  }
  std::memcpy(&asked, handle.data(), sizeof(asked));
  const std::shared_ptr<connection> sender =
      weak_cache<std::uint64_t, connection>::instance().find_or(
          asked.server, [&] { return std::make_shared<connection>(asked.server); });
  auto [pages, skipped] = sender->ask_for(asked.block);
  // NOLINTNEXTLINE(modernize-make-shared): Clang 14 makes no aggregate from parentheses
  const std::shared_ptr<received_block> block(new received_block{sender, asked.block});
  for (const shared_page& each : pages) {
    if (!each.file) throw error("this process may open no more files, so it cannot map the tensor");
  }
  block->mapped = on.import_pages(std::move(pages));
  if (!block->mapped) throw std::bad_alloc();
  return {cu::as_pointer(block->mapped->address() + skipped),
          [&on, dropped = std::list{block}](void* /*address*/) mutable {
            unmap_when_idle(on, dropped);
          }};
}

}  // namespace weir::python
