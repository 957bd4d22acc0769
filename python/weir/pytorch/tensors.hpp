// Allocating and freeing tensors, with all who must hear of it.
#pragma once

#include <c10/cuda/CUDAGuard.h>

#include "backward_labels.hpp"
#include "tensor_book.hpp"

namespace weir::python {

struct gpu_state {
  gpu_state(c10::DeviceIndex index, gpu_memory& own, history& events)
      : memory(own), pools(index, own, events) {}

  gpu_memory& memory;
  private_pools pools;
  std::atomic<double> fraction{1};
  totals at_last_reset{};  ///< Under the book's lock.
};

class tensors {
 public:
  explicit tensors(bridge& library) : library_(library) {}

  /// Null unless the GPU has been used.
  [[nodiscard]] gpu_state* if_used(c10::DeviceIndex gpu) const {
    TORCH_CHECK(gpu >= 0 && gpu < gpu_count, "Invalid device argument ", int{gpu},
                ": did you call init?");
    return gpus_[gpu].load(std::memory_order_acquire);
  }

  gpu_state& at(c10::DeviceIndex gpu) {
    if (gpu_state* const known = if_used(gpu)) [[likely]]
      return *known;
    const std::lock_guard lock(mutex_);
    if (gpus_[gpu] == nullptr) {
      gpu_memory& memory = library_.gpu(gpu);
      memory.watch(events.is_wanted());
      gpus_[gpu] = new gpu_state(gpu, memory, events);
    }
    return *gpus_[gpu];
  }

  template <class Visit>
  void for_each_used(Visit visit) const {
    for (c10::DeviceIndex gpu = 0; gpu < gpu_count; ++gpu) {
      if (gpu_state* const each = gpus_[gpu]) visit(gpu, *each);
    }
  }

  void* allocate(std::size_t bytes, c10::DeviceIndex gpu, their_stream on) {
    if (bytes == 0) return nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, bytes >> 60 == 0,
                     "CUDA out of memory. Tried to allocate more than 1EB memory.");
    gpu_state& state = at(gpu);
    tensor_block block{
        .asked_bytes = bytes, .on = on.handle, .gpu = gpu, .on_external = on.is_external};
    if (events.is_wanted()) block.where = events.gather(caching::RecordContext::STATE);
    const label_of_the_step labelled(library_, labels.of_this_step());
    void* address = nullptr;
    try {
      address = state.pools.any_is_chosen()
                    ? take(state, block, state.pools.choose(on.handle), false)
                    : state.memory.allocate(block.asked_bytes, on, nullptr);
    } catch (const std::bad_alloc& failure) {
      address = try_harder(state, block, failure);
    }
    enter(state, address, std::move(block));
    return address;
  }

  /// For a block that the pool has just made live.
  void enter(gpu_state& state, void* address, tensor_block block) {
    if (events.is_wanted()) [[unlikely]] {
      events.add_changes(block.gpu, state.memory, block.where);
      note(action::ALLOC, address, block, block.where);
    }
    const auto bytes = static_cast<std::int64_t>(block.bytes());
    const c10::DeviceIndex gpu = block.gpu;
    book.add(address, std::move(block));
    if (c10::memoryProfilingEnabled()) [[unlikely]]
      tell_the_profiler(address, bytes, gpu);
  }

  void free(void* address) {
    if (address == nullptr) return;
    const std::optional<tensor_block> block = book.take(address);
    TORCH_CHECK(block, "invalid device pointer: ", address);
    gpu_state& state = *gpus_[block->gpu].load(std::memory_order_relaxed);
    if (events.is_wanted()) [[unlikely]] {
      const stack here = events.gather(caching::RecordContext::ALL);
      for (const action each : {action::FREE_REQUESTED, action::FREE_COMPLETED})
        note(each, address, *block, here ? here : block->where);
    }
    if (block->is_sent) [[unlikely]]
      state.memory.end_sharing(address);
    block->is_foreign ? state.pools.free_foreign(block->pool, address, block->is_shared)
                      : state.memory.free(address, block->stream());
    if (events.is_wanted()) [[unlikely]]
      events.add_changes(block->gpu, state.memory, nullptr);
    if (c10::memoryProfilingEnabled()) [[unlikely]]
      tell_the_profiler(address, -static_cast<std::int64_t>(block->bytes()), block->gpu);
  }

  void add_observer(caching::OutOfMemoryObserver observer) {
    const std::lock_guard lock(mutex_);
    observers_.push_back(std::move(observer));
  }

  std::atomic<c10::DeviceIndex> gpu_count{0};
  history events;
  tensor_book book;
  backward_labels labels;

 private:
  class label_of_the_step {
   public:
    label_of_the_step(bridge& library, const std::string& text)
        : library_(text.empty() ? nullptr : &library) {
      if (library_ != nullptr) library_->push_label(text);
    }
    label_of_the_step(const label_of_the_step&) = delete;
    label_of_the_step& operator=(const label_of_the_step&) = delete;
    ~label_of_the_step() {
      if (library_ != nullptr) library_->pop_label();
    }

   private:
    bridge* library_;
  };

  static void* take(gpu_state& state, tensor_block& block, const private_pools::choice& from,
                    bool only_cached) {
    void* const address =
        from.is_foreign ? state.pools.take_foreign(from.id, block.bytes(), block.on, only_cached)
                        : state.memory.allocate(block.asked_bytes, block.stream(), from.own.get());
    if (address != nullptr)
      std::tie(block.pool, block.is_foreign) = std::pair(from.id, from.is_foreign);
    return address;
  }

  /// Tensors that other processes are done with, and pools without users, may still make room.
  [[gnu::noinline]] void* try_harder(gpu_state& state, tensor_block& block,
                                     const std::bad_alloc& failure) {
    bool has_changed = false;
    for (const auto& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
      has_changed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    has_changed |= state.pools.end_unused();
    const private_pools::choice own = state.pools.choose(block.on);
    std::vector<private_pools::choice> places;
    if (has_changed) places.push_back(own);
    if (!own.own) std::ranges::copy(state.pools.lenders(), std::back_inserter(places));
    for (const private_pools::choice& each : places) {
      book.with_stats(block.gpu, [](caching::DeviceStats& stats) { ++stats.num_alloc_retries; });
      try {
        if (void* const address = take(state, block, each, each.id != own.id)) return address;
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the first says enough
      }
    }
    run_out(state, block, failure.what());
  }

  [[noreturn]] void run_out(gpu_state& state, const tensor_block& block, const char* why) {
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    std::size_t free = 0;
    std::size_t total = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&free, &total));
    if (events.is_wanted()) {
      events.add_changes(block.gpu, state.memory, block.where);
      events.add(action::OOM, block.gpu, free, block.bytes(), block.on, block.pool, block.where);
    }
    book.with_stats(block.gpu, [](caching::DeviceStats& stats) { ++stats.num_ooms; });
    c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(block.bytes()),
                                     allocated_bytes(block.gpu), state.memory.stats().held_bytes,
                                     {c10::kCUDA, block.gpu});
    std::unique_lock lock(mutex_);
    const std::vector<caching::OutOfMemoryObserver> observers = observers_;
    lock.unlock();
    const auto allowed = static_cast<std::size_t>(state.fraction * static_cast<double>(total));
    for (const auto& each : observers) each(block.gpu, block.bytes(), allowed, free);
    C10_THROW_ERROR(OutOfMemoryError, "CUDA out of memory. Tried to allocate " +
                                          c10::CachingAllocator::format_size(block.bytes()) +
                                          ".\nweir: " + why);
  }

  std::size_t allocated_bytes(c10::DeviceIndex gpu) {
    return book.with_stats(
        gpu, [](caching::DeviceStats& stats) { return stats.allocated_bytes[0].current; });
  }

  [[gnu::noinline]] void tell_the_profiler(void* address, std::int64_t bytes,
                                           c10::DeviceIndex gpu) {
    c10::reportMemoryUsageToProfiler(address, bytes, allocated_bytes(gpu),
                                     at(gpu).memory.stats().held_bytes, {c10::kCUDA, gpu});
  }

  void note(action what, void* address, const tensor_block& block, const stack& where) {
    events.add(what, block.gpu, reinterpret_cast<std::uintptr_t>(address), block.asked_bytes,
               block.on, block.pool, where);
  }

  bridge& library_;
  std::mutex mutex_;
  std::array<std::atomic<gpu_state*>, C10_COMPILE_TIME_MAX_GPUS> gpus_{};
  std::vector<caching::OutOfMemoryObserver> observers_;
};

}  // namespace weir::python
