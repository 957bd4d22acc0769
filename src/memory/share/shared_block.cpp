// A shared block is no part of a pool's ranges. Its page has nothing else in it and is never used
// again, since no process can know when the others are done with it.

#include "memory/share/shared_block.hpp"

#include <algorithm>

#include "device/access.hpp"
#include "device/leaving_memory.hpp"
#include "memory/pool/pool_state.hpp"
#include "memory/share/message.hpp"
#include "os/process_exit.hpp"

namespace weir {
namespace detail {

class shared_block {
 public:
  struct page {
    std::shared_ptr<void> charge;  ///< Null in an importer.
    std::unique_ptr<region> memory;
    std::shared_ptr<shared_account> budget = nullptr;  ///< So is this.
  };

  shared_block(page held, std::size_t bytes, const stream& on)
      : page_(std::make_shared<page>(std::move(held))),
        bytes_(bytes),
        page_bytes_(round_up(bytes, memory().device().shared_page_bytes())),
        handles_{on},
        users_(access::state(on)) {}
  shared_block(const shared_block&) = delete;
  shared_block& operator=(const shared_block&) = delete;

  ~shared_block() {
    if (memory().device().is_gone()) return;
    users_.end_uses();
    try {
      users_.fence();
    } catch (const std::exception&) {
      // Each stream tries again.
    }
    leaving_memory leaving{.owner = nullptr, .bytes = page_bytes_};
    try {
      if (!is_received())
        leaving.charged_to = {&memory().device().account().lenders(), &page_->budget->leaving};
    } catch (const std::bad_alloc&) {
      // Then nobody waits for it.
    }
    leaving.owner = std::move(page_);
    give_back_after(users_, std::move(leaving));
  }

  [[nodiscard]] region& memory() const { return *page_->memory; }
  [[nodiscard]] bool is_received() const { return !page_->charge; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  void used_on(const stream& other) {
    check_device("the stream", access::state(other).device(), memory().device());
    const std::lock_guard lock(lock_);
    if (users_.contains(access::state(other))) return;
    handles_.push_back(other);
    users_.add(access::state(other));
  }

 private:
  std::shared_ptr<page> page_;
  std::size_t bytes_;
  std::size_t page_bytes_;
  long_lock lock_;
  std::vector<stream> handles_;  // so that an adopted stream is still there for its last fence
  stream_set users_;
};

namespace {

std::string name_across_processes(const device_state& device) {
  const std::string name = device.backend() == backend_kind::cpu ? "cpu" : device.hardware();
  return name.substr(0, sizeof(message::device) - 1);
}

}  // namespace

shared_buffer allocate_shared(pool_state& from, std::size_t bytes, const stream& on) {
  device_state& device = from.device();
  stream_state& asker = access::state(on);
  check_device("the stream", asker.device(), device);
  use_driver(device.backend());
  const std::size_t page = device.shared_page_bytes();
  if (from.kind() != memory::device) throw invalid_argument("only device memory can be shared");
  if (bytes == 0) return {};
  if (asker.is_captured()) asker.refuse_in_capture("allocate a shared buffer on");
  const std::size_t whole = round_up(std::min(bytes, max_bytes), page);
  shared_block::page made{from.charge_shared(whole), nullptr, from.shared()};
  if (made.charge) made.memory = device.allocate_shared(whole);
  if (made.charge && !made.memory) {
    from.drop_spare_views();
    made.memory = device.allocate_shared(whole);
  }
  made.charge = made.memory ? made.charge : nullptr;
  if (!made.memory) throw from.shortage(bytes, &asker);
  return access::make<shared_buffer>(std::make_shared<shared_block>(std::move(made), bytes, on));
}

}  // namespace detail

using detail::access;
using detail::message;

shared_buffer::operator span() const noexcept {
  return state_ ? access::block_in(&state_->memory(), 0, state_->bytes()) : span();
}

void shared_buffer::used_on(const stream& other) {
  if (state_) state_->used_on(other);
}

void send(int socket, const shared_buffer& block) {
  message sent{message::of_buffer, block.size()};
  if (block.size() == 0) return detail::send_message(socket, sent, {});
  if (access::state(block).is_received())
    throw invalid_argument("only the process that allocated a shared buffer can send it");
  detail::region& memory = access::state(block).memory();
  detail::use_driver(memory.device().backend());
  const std::vector<detail::shared_page> pages = memory.export_pages({0, block.size()}).first;
  sent.page_bytes = pages.at(0).bytes;
  detail::name_across_processes(memory.device()).copy(sent.device.data(), sent.device.size());
  detail::send_message(socket, sent, pages.at(0).file);
}

shared_buffer receive_buffer(int socket, const stream& on) {
  detail::device_state& device = access::state(on).device();
  detail::use_driver(device.backend());
  const std::size_t page = device.shared_page_bytes();
  std::vector<detail::shared_page> pages(1);
  const message got = detail::receive_message(socket, message::of_buffer, pages[0].file);
  if (got.bytes == 0) return {};
  if (const std::string own = detail::name_across_processes(device); own != got.device.data())
    throw invalid_argument("the buffer is on " + std::string(got.device.data()) +
                           ", but is received on " + own);
  if (got.bytes > detail::max_bytes || got.page_bytes != detail::round_up(got.bytes, page))
    throw error("the message of a shared buffer is damaged");
  pages[0].bytes = got.page_bytes;
  detail::shared_block::page made{nullptr, device.import_pages(std::move(pages))};
  if (!made.memory) {
    out_of_memory failure("out of memory on " + device.info().name +
                          ": cannot map a shared buffer of " + detail::format_bytes(got.bytes));
    failure.requested_bytes = got.bytes;
    throw out_of_memory(failure);
  }
  return access::make<shared_buffer>(
      std::make_shared<detail::shared_block>(std::move(made), got.bytes, on));
}

}  // namespace weir
