// Allocating and freeing tensors, with all who must hear of it.
//
// A usual tensor stands only in the address table of its GPU's main pool. The `tensor_book` has the
// others: those with a stack, in a private pool, or sent to another process. A graph's pool, or a
// plain `MemPool`, is a lane of the main pool. One with an allocator is a *guest*, a pool of its
// own, and so is the memory of `cudaMalloc`'s while expandable segments are off.
#pragma once

#include "backward_labels.hpp"
#include "gpu_state.hpp"

namespace weir::python {

/// The id of an external stream is its handle.
inline their_stream named(const c10::cuda::CUDAStream& stream) {
  CUstream_st* const handle = stream.stream();
  return {handle, handle != nullptr && stream.id() == reinterpret_cast<c10::StreamId>(handle)};
}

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
      auto* const made = new gpu_state(gpu, memory, events, book);
      set_fraction(*made, first_fractions.at(gpu));
      gpus_[gpu] = made;
    }
    return *gpus_[gpu];
  }

  static void set_fraction(gpu_state& state, double fraction) {
    state.memory.set_cap(fraction < 1 ? allowed_bytes(fraction, free_and_total(state.index).second)
                                      : SIZE_MAX);
    state.fraction = fraction;
  }

  template <class Visit>
  void for_each_used(Visit visit) const {
    for (c10::DeviceIndex gpu = 0; gpu < gpu_count; ++gpu) {
      if (gpu_state* const each = gpus_[gpu]) visit(*each);
    }
  }

  void* allocate(std::size_t bytes, c10::DeviceIndex gpu, their_stream on) {
    if (bytes == 0) return nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, bytes >> 60 == 0,
                     "CUDA out of memory. Tried to allocate more than 1EB memory.");
    gpu_state& state = at(gpu);
    if (state.pools.any_is_chosen() || is_watched() || labels.is_in_use() ||
        !caches.load(std::memory_order_relaxed) || !pages_are_wanted()) [[unlikely]]
      return allocate_with_care(state, bytes, on);
    try {
      return state.main.allocate(bytes, on, nullptr);
    } catch (const std::bad_alloc& failure) {
      tensor_block block{bytes, on.handle, gpu};
      void* const address = try_harder(state, block, on, failure);
      enter(state, address, std::move(block));
      return address;
    }
  }

  /// For a copy that an operator needs. Null if there is no room.
  void* try_on_the_card(std::size_t bytes, gpu_state& state) {
    const their_stream on = named(c10::cuda::getCurrentCUDAStream(state.index));
    tensor_block block{bytes, on.handle, state.index};
    void* address = nullptr;
    try {
      const private_pools::choice from =
          state.pools.any_is_chosen() ? state.pools.choose(on.handle) : private_pools::choice{};
      address = from.keeper || from.beside ? take(state, block, on, from)
                                           : state.main.try_on_the_card(bytes, on);
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    if (address != nullptr) enter(state, address, std::move(block));
    return address;
  }

  /// For a block that a pool has just made live.
  void enter(gpu_state& state, void* address, tensor_block block) {
    if (events.is_wanted()) {
      events.add_changes(block.gpu, state.memory, block.where);
      note(action::ALLOC, address, block, block.where);
    }
    const auto bytes = static_cast<std::int64_t>(block.bytes());
    if (!block.is_usual()) book.set(address, std::move(block));
    if (c10::memoryProfilingEnabled()) tell_the_profiler(state, address, bytes);
  }

  void free(void* address) {
    if (address == nullptr) return;
    if (!book.is_empty() || is_watched()) [[unlikely]] {
      if (std::optional<tensor_block> block = book.take(address))
        return free_with_care(address, *block);
      if (is_watched()) return free_with_care(address, known(address));
    }
    TORCH_CHECK(any_gpu([&](gpu_state& each) { return each.main.free(address); }),
                "invalid device pointer: ", address);
  }

  std::optional<tensor_block> find(void* address) {
    std::optional<tensor_block> block = book.find(address);
    if (block) return block;
    any_gpu([&](gpu_state& each) {
      if (const auto found = each.main.find(address))
        block = {found->asked_bytes, found->on, each.index};
      return block.has_value();
    });
    return block;
  }

  tensor_block known(void* address) {
    std::optional<tensor_block> block = find(address);
    TORCH_CHECK(block, "invalid device pointer: ", address);
    return *std::move(block);
  }

  /// With a private pool, just its memory goes back.
  void empty(gpu_state& state, c10::MempoolId_t pool) {
    const stack here = events.gather(caching::RecordContext::ALL);
    const at_work emptying(here);
    const std::size_t kept_bytes = state.main.bytes_of_private_pools();
    if (pool == no_private_pool) {
      state.pools.end_unused();
      state.main.empty();
      if (const auto beside = state.pools.with(pool, [](named_pool& its) { return its.beside; }))
        beside->blocks->empty();
      state.count(&caching::DeviceStats::num_sync_all_streams);
    } else if (state.pools.end_unused(pool)) {
      if (const std::size_t left = state.main.bytes_of_private_pools(); left < kept_bytes)
        state.main.empty(kept_bytes - left);
    }
    if (events.is_wanted()) events.add_changes(state.index, state.memory, here, true);
  }

  void add_observer(caching::OutOfMemoryObserver observer) {
    const std::lock_guard lock(mutex_);
    observers_.push_back(std::move(observer));
  }

  std::atomic<c10::DeviceIndex> gpu_count{0};
  std::vector<double> first_fractions;  ///< For each GPU.
  std::atomic<bool> caches{true};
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

  [[nodiscard]] bool is_watched() const {
    return events.is_wanted() || c10::memoryProfilingEnabled();
  }

  /// An address does not tell its GPU. The last one that had a block is asked first.
  template <class Has>
  bool any_gpu(Has has) {
    gpu_state* const last = last_owner_.load(std::memory_order_acquire);
    if (last != nullptr && has(*last)) [[likely]]
      return true;
    for (c10::DeviceIndex gpu = 0; gpu < gpu_count; ++gpu) {
      gpu_state* const each = gpus_[gpu];
      if (each != nullptr && each != last && has(*each)) return last_owner_ = each, true;
    }
    return false;
  }

  [[gnu::noinline]] void* allocate_with_care(gpu_state& state, std::size_t bytes, their_stream on) {
    tensor_block block{
        .asked_bytes = bytes, .on = on.handle, .gpu = state.index, .is_uncached = !caches};
    if (events.is_wanted()) block.where = events.gather(caching::RecordContext::STATE);
    const label_of_the_step labelled(library_, labels.of_this_step());
    void* address = nullptr;
    try {
      const bool may_be_private = state.pools.any_is_chosen() || !pages_are_wanted();
      address = take(state, block, on,
                     may_be_private ? state.pools.choose(on.handle) : private_pools::choice{});
    } catch (const std::bad_alloc& failure) {
      address = try_harder(state, block, on, failure);
    }
    block.is_uncached ? book.set(address, std::move(block))
                      : enter(state, address, std::move(block));
    return address;
  }

  [[gnu::noinline]] void free_with_care(void* address, const tensor_block& block) {
    if (block.is_uncached) {
      C10_CUDA_CHECK(cudaFree(address));
      return;
    }
    gpu_state& state = at(block.gpu);
    const stack here = events.is_wanted() ? events.gather(caching::RecordContext::ALL) : nullptr;
    if (events.is_wanted()) {
      for (const action each : {action::FREE_REQUESTED, action::FREE_COMPLETED})
        note(each, address, block, here ? here : block.where);
    }
    if (block.is_sent) state.memory.end_sharing(address);
    state.home_of(block).free(address);
    if (events.is_wanted()) events.add_changes(block.gpu, state.memory, here, true);
    if (c10::memoryProfilingEnabled())
      tell_the_profiler(state, address, -static_cast<std::int64_t>(block.bytes()));
  }

  static void* take(gpu_state& state, tensor_block& block, their_stream on,
                    const private_pools::choice& from) {
    if (block.is_uncached) {
      void* address = take_from_the_runtime(block.asked_bytes);
      if (address == nullptr)
        state.main.empty(), address = take_from_the_runtime(block.asked_bytes);
      return address != nullptr ? address : throw std::bad_alloc();
    }
    const at_work allocating(block.where);
    void* const address = (from.beside ? *from.beside->blocks : state.main)
                              .allocate(block.asked_bytes, on, from.keeper.get());
    std::tie(block.pool, block.beside) = std::tie(from.id, from.beside);
    return address;
  }

  /// Tensors that other processes are done with, and pools without users, may still make room.
  [[gnu::noinline]] void* try_harder(gpu_state& state, tensor_block& block, their_stream on,
                                     const std::bad_alloc& failure) {
    state.count(&caching::DeviceStats::num_alloc_retries);
    state.count(&caching::DeviceStats::num_sync_all_streams);
    bool has_changed = false;
    for (const auto& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
      has_changed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    has_changed |= state.pools.end_unused();
    const auto try_in = [&](const private_pools::choice& each) -> void* {
      try {
        return take(state, block, on, each);
      } catch (const std::bad_alloc&) {
        return nullptr;  // the first failure says enough
      }
    };
    const private_pools::choice own = state.pools.choose(on.handle);
    if (void* const address = has_changed ? try_in(own) : nullptr) return address;
    if (own.id == no_private_pool) {
      const guest_segments::no_growth meanwhile;
      for (const private_pools::choice& each : state.pools.lenders(on.handle)) {
        if (void* const address = try_in(each)) return address;
      }
    }
    if (own.beside || block.is_uncached) state.memory.note_failure(block.asked_bytes);
    run_out(state, block,
            block.is_uncached ? "caching is off, and cudaMalloc has no more" : failure.what());
  }

  static std::pair<std::size_t, std::size_t> free_and_total(c10::DeviceIndex gpu) {
    const c10::cuda::CUDAGuard current(gpu);
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    std::pair<std::size_t, std::size_t> bytes;
    C10_CUDA_CHECK(cudaMemGetInfo(&bytes.first, &bytes.second));
    return bytes;
  }

  static std::size_t allowed_bytes(double fraction, std::size_t total) {
    return static_cast<std::size_t>(fraction * static_cast<double>(total));
  }

  /// Programs parse PyTorch's words, so the message begins with them.
  [[noreturn]] void run_out(gpu_state& state, const tensor_block& block, const char* why) {
    const auto [free, total] = free_and_total(block.gpu);
    if (events.is_wanted()) {
      events.add_changes(block.gpu, state.memory, block.where);
      events.add(action::OOM, block.gpu, free, block.bytes(), block.on, block.pool, block.where);
    }
    state.count(&caching::DeviceStats::num_ooms);
    const totals now = state.memory.stats();
    const auto allocated = static_cast<std::size_t>(now.tensors[0].bytes.current);
    c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(block.bytes()), allocated,
                                     now.held_bytes, {c10::kCUDA, block.gpu});
    std::unique_lock lock(mutex_);
    const std::vector<caching::OutOfMemoryObserver> observers = observers_;
    lock.unlock();
    const std::size_t allowed = allowed_bytes(state.fraction, total);
    for (const auto& each : observers) each(block.gpu, block.bytes(), allowed, free);
    using c10::CachingAllocator::format_size;
    C10_THROW_ERROR(OutOfMemoryError,
                    c10::str("CUDA out of memory. Tried to allocate ", format_size(block.bytes()),
                             ". GPU ", int{block.gpu}, " has a total capacity of ",
                             format_size(total), " of which ", format_size(free), " is free. ",
                             allowed < total ? format_size(allowed) + " allowed; " : "",
                             "Of the allocated memory ", format_size(allocated),
                             " is allocated by PyTorch, and ",
                             format_size(now.held_bytes - std::min(allocated, now.held_bytes)),
                             " is reserved by PyTorch but unallocated.\nweir: ", why));
  }

  static void tell_the_profiler(gpu_state& state, void* address, std::int64_t bytes) {
    const totals now = state.memory.stats();
    c10::reportMemoryUsageToProfiler(address, bytes, now.tensors[0].bytes.current, now.held_bytes,
                                     {c10::kCUDA, state.index});
  }

  void note(action what, void* address, const tensor_block& block, const stack& where) {
    events.add(what, block.gpu, reinterpret_cast<std::uintptr_t>(address), block.asked_bytes,
               block.on, block.pool, where);
  }

  bridge& library_;
  std::mutex mutex_;
  std::array<std::atomic<gpu_state*>, C10_COMPILE_TIME_MAX_GPUS> gpus_{};
  std::atomic<gpu_state*> last_owner_{nullptr};
  std::vector<caching::OutOfMemoryObserver> observers_;
};

}  // namespace weir::python
