#include <weir/cuda_pointers.hpp>

#include <atomic>
#include <unordered_map>
#include <vector>

#include "backends/cuda/device.hpp"
#include "interop/buffer_table.hpp"
#include "interop/cuda_streams.hpp"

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
    for (auto& [address, block] : buffers.take_all()) unwaited_.push_back(std::move(block));
    if (!unwaited_.empty() && !free_unwaited()) {
      keep_until_exit(std::make_shared<std::vector<buffer>>(std::move(unwaited_)));
    }
  }

  void* allocate(std::size_t bytes, const stream& on, std::size_t alignment) try {
    buffer block = blocks.allocate(bytes, on, alignment);
    void* const address = cuda::pointer(block);
    return address != nullptr ? buffers.add(address, std::move(block)) : nullptr;
  } catch (const out_of_memory& failure) {
    throw bad_allocation(failure);
  }

  /// Waits for the streams of other GPUs that use the block.
  buffer take(void* address) {
    if (has_foreign_users_) {
      std::unique_lock lock(foreign_mutex_);
      const auto users = foreign_users_.extract(address);
      lock.unlock();
      if (users) {
        for (const stream& each : users.mapped()) each.synchronize();
      }
    }
    return buffers.take(address);
  }

  void add_foreign_user(void* address, const stream& user) {
    const std::lock_guard lock(foreign_mutex_);
    foreign_users_[address].push_back(user);
    has_foreign_users_ = true;
  }

  /// During a capture, it leaves the block to a later call.
  void free_when_idle(void* address) {
    const std::lock_guard lock(unwaited_mutex_);
    unwaited_.push_back(take(address));
    free_unwaited();
  }

  adopted_cuda_streams streams;
  stream own;  ///< For blocks that have no stream. It gets no work but waits.
  pool blocks;
  buffer_table buffers;

 private:
  bool free_unwaited() noexcept {
    if (!device_.wait_until_idle()) return false;
    for (buffer& each : unwaited_) each.reset(own);
    unwaited_.clear();
    return true;
  }

  const cuda_device& device_;
  long_lock unwaited_mutex_;
  std::vector<buffer> unwaited_;
  std::atomic<bool> has_foreign_users_{false};
  long_lock foreign_mutex_;
  std::unordered_map<void*, std::vector<stream>> foreign_users_;
};

}  // namespace detail

namespace cuda {
namespace {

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
  return state_->allocate(bytes, state_->streams.at(on), alignment);
}

void pointer_pool::free(void* address, CUstream_st* last_user) const noexcept {
  free_or_keep(address, [&] {
    const auto& on = state_->streams.at(last_user);
    state_->take(address).reset(on);
  });
}

bool pointer_pool::used_on(void* address, CUstream_st* other) const {
  buffer* const block = state_->buffers.find(address);
  if (block == nullptr) return false;
  if (const auto foreign = state_->streams.if_foreign(other)) {
    state_->add_foreign_user(address, *foreign);
  } else {
    block->used_on(state_->streams.at(other));
  }
  return true;
}

void* pointer_pool::allocate_sync(std::size_t bytes, std::size_t alignment) const {
  void* const address = state_->allocate(bytes, state_->own, alignment);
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
