#include <weir/memory_resource.hpp>

#include <algorithm>

#include "core/address_table.hpp"
#include "device/access.hpp"
#include "interop/bare_addresses.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir {

/// Several resources may share a pool, and each frees its own blocks in the end.
class detail::buffer_table {
 public:
  void add(const void* address, buffer block) {
    const std::lock_guard lock(lock_);
    blocks_.add(reinterpret_cast<std::uintptr_t>(address), std::move(block));
  }

  buffer take(const void* address) noexcept {
    const std::lock_guard lock(lock_);
    return blocks_.take(reinterpret_cast<std::uintptr_t>(address));
  }

  std::optional<span> find(const void* address) {
    const std::lock_guard lock(lock_);
    const buffer* const found = blocks_.find(reinterpret_cast<std::uintptr_t>(address));
    return found != nullptr ? std::optional<span>(*found) : std::nullopt;
  }

 private:
  brief_lock lock_;
  address_table<buffer> blocks_;
};

memory_resource::memory_resource(pool& from, const stream& on)
    : pool_(&from), stream_(on), buffers_(std::make_unique<detail::buffer_table>()) {
  const detail::pool_state& source = detail::access::state(from);
  const detail::device_state& owner = detail::access::state(on).device();
  detail::check_device("the stream", owner, source.device());
  if (source.kind() == memory::device && owner.backend() != detail::backend_kind::cpu) {
    throw invalid_argument("the host cannot address device memory of " + owner.info().name +
                           "; use a pool of pinned, mapped, managed or host memory");
  }
}

memory_resource::~memory_resource() = default;

span memory_resource::span_of(const void* address) const {
  if (const std::optional<span> block = buffers_->find(address)) return *block;
  throw invalid_argument("no block of this memory resource starts at that address");
}

void* memory_resource::do_allocate(std::size_t bytes, std::size_t alignment) try {
  // Even 0 bytes must have an address of their own.
  buffer block = pool_->allocate(std::max<std::size_t>(bytes, 1), stream_, alignment);
  // Device memory is reused in stream order, so earlier work may still have it.
  if (detail::access::state(*pool_).kind() == memory::device &&
      !detail::access::state(stream_).known_idle()) {
    stream_.record().synchronize();
  }
  void* const address = span(block).host_pointer();
  buffers_->add(address, std::move(block));
  return address;
} catch (const out_of_memory& failure) {
  throw detail::bad_allocation(failure);
}

void memory_resource::do_deallocate(void* address, std::size_t /*bytes*/,
                                    std::size_t /*alignment*/) {
  if (buffers_->take(address).size() == 0) detail::warn_of_unknown_address();
}

bool memory_resource::do_is_equal(const std::pmr::memory_resource& other) const noexcept {
  return this == &other;
}

}  // namespace weir
