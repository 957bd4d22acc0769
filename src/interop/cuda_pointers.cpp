#include <weir/cuda_pointers.hpp>

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <vector>

#include "backends/cuda/device.hpp"
#include "device/access.hpp"
#include "interop/bare_addresses.hpp"
#include "interop/cuda_streams.hpp"
#include "memory/pool/pool_state.hpp"

namespace weir {
namespace detail {

class pointer_pool_state {
 public:
  pointer_pool_state(const device& owner, const pool_options& options, stream_options adopted)
      : streams(owner, adopted),
        own(owner.make_stream()),
        blocks(owner, options),
        device_(cuda_device_of(owner)) {}
  pointer_pool_state(const pointer_pool_state&) = delete;
  pointer_pool_state& operator=(const pointer_pool_state&) = delete;

  /// The streams of blocks that are left may be gone by now.
  ~pointer_pool_state() {
    try {
      unwaited_ = state().addresses();
      if (!unwaited_.empty()) free_unwaited();
    } catch (const std::exception&) {
      // The blocks keep the pool's memory until the process ends.
    }
  }

  [[nodiscard]] pool_state& state() const { return access::state(blocks); }

  void* allocate(std::size_t bytes, stream_state& on, std::size_t alignment) const try {
    return cu::as_pointer(state().allocate_address(bytes, on, alignment));
  } catch (const out_of_memory& failure) {
    throw bad_allocation(failure);
  }

  void free(void* address, stream_state& last_user) {
    if (has_foreign_users_) [[unlikely]]
      wait_for_foreign_users(address);
    if (!state().free_address(cu::as_address(address), last_user)) warn_of_unknown_address();
  }

  void add_foreign_user(void* address, const stream& user) {
    const std::lock_guard lock(foreign_mutex_);
    foreign_users_[address].push_back(user);
    has_foreign_users_ = true;
  }

  /// During a capture, it leaves the block to a later call.
  void free_when_idle(void* address) {
    const std::lock_guard lock(unwaited_mutex_);
    const std::uintptr_t number = cu::as_address(address);
    if (state().at_address(number).pool == nullptr || std::ranges::count(unwaited_, number) != 0) {
      warn_of_unknown_address();
    } else {
      unwaited_.push_back(number);
    }
    free_unwaited();
  }

  adopted_cuda_streams streams;
  stream own;  ///< For blocks that have no stream. It gets no work but waits.
  pool blocks;

 private:
  [[gnu::noinline]] void wait_for_foreign_users(void* address) {
    std::unique_lock lock(foreign_mutex_);
    const auto users = foreign_users_.extract(address);
    lock.unlock();
    if (!users) return;
    for (const stream& each : users.mapped()) each.synchronize();
  }

  void free_unwaited() {
    if (!device_.wait_until_idle()) return;
    for (const std::uintptr_t each : std::exchange(unwaited_, {}))
      free(cu::as_pointer(each), access::state(own));
  }

  const cuda_device& device_;
  long_lock unwaited_mutex_;
  std::vector<std::uintptr_t> unwaited_;
  std::atomic<bool> has_foreign_users_{false};
  long_lock foreign_mutex_;
  std::unordered_map<void*, std::vector<stream>> foreign_users_;
};

}  // namespace detail

namespace cuda {
namespace {

using detail::access;

/// If the driver fails, nobody can tell when the block's last use ends, and so it stays taken.
template <class Free>
void free_or_keep(const void* address, Free free) noexcept {
  if (address == nullptr || detail::driver_is_gone(detail::backend_kind::cuda)) return;
  try {
    free();
  } catch (const std::exception& failure) {
    detail::log(log_level::warning,
                [&] { return std::string("a block could not be freed: ") + failure.what(); });
  }
}

}  // namespace

pointer_pool::pointer_pool(const device& owner, const pool_options& options,
                           stream_options streams) {
  if (options.kind != memory::device) throw invalid_argument("a pointer pool is for device memory");
  state_ = std::make_shared<detail::pointer_pool_state>(owner, options, streams);
}

void* pointer_pool::allocate(std::size_t bytes, CUstream_st* on, std::size_t alignment) const {
  detail::adopted_cuda_streams& streams = state_->streams;
  if (detail::cuda_stream* const known = streams.lasting(on);
      known != nullptr && streams.is_never_captured(on)) [[likely]]
    return state_->allocate(bytes, *known, alignment);
  const stream adopted = bytes != 0 ? streams.to_allocate_on(on) : state_->own;
  return state_->allocate(bytes, access::state(adopted), alignment);
}

void pointer_pool::free(void* address, CUstream_st* last_user) const noexcept {
  free_or_keep(address, [&] {
    if (detail::cuda_stream* const known = state_->streams.lasting(last_user)) [[likely]]
      return state_->free(address, *known);
    state_->free(address, access::state(state_->streams.to_free_on(last_user)));
  });
}

bool pointer_pool::used_on(void* address, CUstream_st* other) const {
  const detail::allocation block = state_->state().at_address(detail::cu::as_address(address));
  if (block.pool == nullptr) return false;
  if (detail::cuda_stream* const known = state_->streams.lasting(other)) {
    block.pool->used_on(block, *known);
  } else if (const auto foreign = state_->streams.if_foreign(other)) {
    state_->add_foreign_user(address, *foreign);
  } else {
    block.pool->used_on(block, access::state(state_->streams.to_use_on(other)));
  }
  return true;
}

void* pointer_pool::allocate_sync(std::size_t bytes, std::size_t alignment) const {
  void* const address = state_->allocate(bytes, access::state(state_->own), alignment);
  state_->own.synchronize();
  return address;
}

void pointer_pool::free_sync(void* address) const noexcept {
  free_or_keep(address, [&] { state_->free_when_idle(address); });
}

weir::pool& pointer_pool::pool() const noexcept {
  return state_->blocks;
}

}  // namespace cuda
}  // namespace weir
