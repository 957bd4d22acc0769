#include <string>
#include <thread>

#include <weir/cpu.hpp>

#include "backends/backends.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/cpu/poison.hpp"
#include "backends/cpu/stream.hpp"
#include "device/access.hpp"
#include "device/host_region.hpp"
#include "os/process_exit.hpp"

namespace weir {
namespace detail {
namespace {

class cpu_device final : public device_state {
 public:
  cpu_device()
      : device_state(backend_kind::cpu,
                     {"cpu",
                      "this machine's processor (" +
                          std::to_string(std::thread::hardware_concurrency()) + " threads) and RAM",
                      host_ledger()->capacity()},
                     host_ledger()) {
    watch_for_exit();
  }

  memory_traits traits(memory /*kind*/) override {
    return {.account = &account(),
            .page_bytes = host_page_bytes(),
            .ranges_grow = ranges_grow_,
            .poisoned = sanitizer_is_active()};
  }

  std::shared_ptr<stream_state> make_stream(stream_options options) override {
    return std::make_shared<cpu_stream>(shared_from_this(), options, nullptr);
  }

  std::unique_ptr<region> allocate(const segment_request& wanted) override {
    if (wanted.driver_allocated) return host_region::make(shared_from_this(), wanted);
    auto range = reserve_cpu_range(shared_from_this(), wanted.bytes, wanted.alignment, nullptr);
    return range && range->commit({0, wanted.bytes}, 0) ? std::move(range) : nullptr;
  }

  std::unique_ptr<region> reserve(std::size_t bytes, std::size_t room_bytes) override {
    return reserve_cpu_range(shared_from_this(), bytes, host_page_bytes(),
                             roomy_address(room_bytes));
  }

  std::size_t shared_page_bytes() override { return host_page_bytes(); }

  std::unique_ptr<region> allocate_shared(std::size_t bytes) override {
    return map_cpu_page(shared_from_this(), {make_memory_file(bytes), bytes});
  }

  std::unique_ptr<region> import_pages(std::vector<shared_page> pages) override {
    return map_cpu_page(shared_from_this(), std::move(pages.at(0)));
  }

 private:
  bool ranges_grow_ = mappings_go_where_asked();
};

const std::shared_ptr<device_state>& the_cpu() {
  // Never destroyed, since it may be opened during static destruction.
  static const auto* const device = new std::shared_ptr<device_state>(new cpu_device);
  return *device;
}

}  // namespace

std::vector<listed_device> list_cpu() {
  return {{the_cpu()->info()}};
}

device open_cpu(std::size_t /*index*/) {
  return access::wrap(the_cpu());
}

void launch_task(const stream& on, std::unique_ptr<task> work) {
  stream_state& state = access::state(on);
  as_native<cpu_stream>(state, state.device(), "cpu").launch(std::move(work));
}

}  // namespace detail

namespace cpu {

using detail::access;

void* pointer(span memory) {
  if (const detail::region* base = access::locate(memory).base) {
    detail::as_native<detail::cpu_device>(base->device(), base->device(), "cpu");
  }
  return memory.host_pointer();
}

stream adopt_stream(executor submit, stream_options options) {
  if (!submit) throw invalid_argument("weir::cpu::adopt_stream needs an executor");
  return detail::as_adopted(access::wrap(
      std::make_shared<detail::cpu_stream>(detail::the_cpu(), options, std::move(submit))));
}

event adopt_event(std::shared_future<void> ready) {
  if (!ready.valid()) throw invalid_argument("cannot adopt a future that has no state");
  const stream waiting = detail::as_adopted(access::wrap(detail::the_cpu()).make_stream());
  launch(waiting, [ready = std::move(ready)] { ready.wait(); });
  return waiting.record();
}

std::shared_future<void> native(const event& point) {
  std::promise<void> passed;
  std::shared_future<void> ready = passed.get_future();
  launch(detail::stream_behind(access::wrap(detail::the_cpu()), point),
         [passed = std::move(passed)]() mutable { passed.set_value(); });
  return ready;
}

adopted_memory adopt_memory(void* address, std::size_t bytes) {
  if (address == nullptr && bytes != 0) throw invalid_argument("cannot adopt a null pointer");
  return access::wrap(
      std::make_shared<detail::region>(detail::the_cpu(), static_cast<std::byte*>(address)), bytes);
}

}  // namespace cpu
}  // namespace weir
