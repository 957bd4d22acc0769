// One GPU's private pools: those of graphs, and each `torch.cuda.MemPool`.
#pragma once

#include <thread>

#include "guest_segments.hpp"
#include "settings.hpp"

namespace weir::python {

inline constexpr c10::MempoolId_t no_private_pool{0, 0};

inline bool is_capturing(cudaStream_t on) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (cudaStreamIsCapturing(on, &status) != cudaSuccess) return cudaGetLastError(), true;
  return status != cudaStreamCaptureStatusNone;
}

struct named_pool {
  int users = 0;
  bool lends = false;  ///< To other requests that run out.
  bool one_block_each = false;
  std::shared_ptr<private_pool> own;
  std::shared_ptr<caching::CUDAAllocator> source;
  std::shared_ptr<guest> beside;  ///< Made at the first request that pages cannot serve.
};

/// No allocator is called under its lock, since a user's one may need Python's.
class private_pools {
 public:
  struct choice {
    c10::MempoolId_t id = no_private_pool;
    std::shared_ptr<private_pool> keeper = nullptr;
    std::shared_ptr<guest> beside = nullptr;  ///< Or else the main pool.
  };

  private_pools(c10::DeviceIndex gpu, gpu_memory& memory, history& events)
      : gpu_(gpu), memory_(memory), events_(events) {
    pools_[no_private_pool].users = 1;
  }

  [[nodiscard]] bool any_is_chosen() const {
    return any_is_chosen_.load(std::memory_order_relaxed);
  }

  /// The latest whose filter wants the stream.
  choice choose(cudaStream_t on) {
    const std::lock_guard lock(mutex_);
    for (auto each = chosen_.rbegin(); each != chosen_.rend(); ++each) {
      if (!each->filter || !each->filter(on)) continue;
      each->has_served = true;
      return choice_of(each->id, on);
    }
    return choice_of(no_private_pool, on);
  }

  std::vector<choice> lenders(cudaStream_t on) {
    const std::lock_guard lock(mutex_);
    std::vector<choice> all;
    for (const auto& [id, each] : pools_) {
      if (each.lends) all.push_back(choice_of(id, on));
    }
    return all;
  }

  void add_user(c10::MempoolId_t id, std::shared_ptr<caching::CUDAAllocator> source) {
    const std::lock_guard lock(mutex_);
    named_pool& its = pools_[id];
    if (!its.own) its.own = memory_.make_private_pool();
    if (source) its.source = std::move(source);
    ++its.users;
  }

  /// A graph's filter wants a stream only once its capture has begun, which is after this call.
  void begin(c10::MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
    forget_failed_captures();
    cudaStream_t on = c10::cuda::getCurrentCUDAStream(gpu_);
    std::shared_ptr<void> declared =
        !filter(on) || is_capturing(on) ? memory_.declare_capture() : nullptr;
    const std::lock_guard lock(mutex_);
    std::erase_if(chosen_, [&](const chosen_pool& each) { return each.id == id && !each.filter; });
    TORCH_CHECK(find_chosen(id) == chosen_.end(),
                "beginAllocateToPool: already recording to mempool_id");
    add_user(id, nullptr);
    chosen_.push_back({id, std::move(filter), std::move(declared), on});
    note_chosen();
  }

  void end(c10::MempoolId_t id) {
    const std::lock_guard lock(mutex_);
    const auto found = find_chosen(id);
    TORCH_CHECK(found != chosen_.end(), "endAllocatePool: not currently recording to mempool_id");
    if (!found->filter) add_user(id, nullptr);  // whom the caller is about to release
    chosen_.erase(found);
    note_chosen();
  }

  /// PyTorch does not tell of the end of a capture that has failed. Only the thread that began one
  /// can be sure that no graph has come of it. Returns whether there were any.
  bool forget_failed_captures() {
    const std::lock_guard lock(mutex_);
    bool has_changed = false;
    for (chosen_pool& each : chosen_) {
      const bool is_own = each.thread == std::this_thread::get_id();
      if (!each.declared || (!is_own && !each.has_served) || is_capturing(each.on)) continue;
      each.declared.reset();
      has_changed = true;
      if (!is_own || each.filter(each.on)) continue;
      each.filter = nullptr;
      --pools_.at(each.id).users;
    }
    note_chosen();
    return has_changed;
  }

  /// Gives what `work(pool)` does.
  template <class Work>
  auto with(c10::MempoolId_t id, Work work) {
    const std::lock_guard lock(mutex_);
    const auto found = pools_.find(id);
    TORCH_CHECK(found != pools_.end(), "weir knows no such private pool");
    return work(found->second);
  }

  std::map<c10::MempoolId_t, named_pool> all() {
    const std::lock_guard lock(mutex_);
    return pools_;
  }

  /// Ends those without users, or just that one. Their graphs may still be running. One whose
  /// segments have live tensors stays until a later call. Returns whether there were any.
  bool end_unused(std::optional<c10::MempoolId_t> only = {}) {
    const bool any_had_failed = forget_failed_captures();
    std::map<c10::MempoolId_t, named_pool> ending;
    std::unique_lock lock(mutex_);
    if (std::ranges::any_of(chosen_, [](const chosen_pool& each) { return !!each.declared; }))
      return any_had_failed;
    for (auto& [id, each] : pools_) {
      if (each.users == 0 && id == only.value_or(id))
        ending[id] = {.own = std::move(each.own), .beside = each.beside};
    }
    lock.unlock();
    if (ending.empty()) return any_had_failed;
    memory_.wait_for_gpu();
    for (auto& [id, each] : ending) {
      each.own.reset();
      if (each.beside) each.beside->blocks->empty();
      if (each.beside && each.beside->blocks->held_bytes() != 0) continue;
      const std::lock_guard again(mutex_);
      if (const auto found = pools_.find(id); found != pools_.end() && found->second.users == 0)
        pools_.erase(found);
    }
    return true;
  }

 private:
  struct chosen_pool {
    c10::MempoolId_t id;
    std::function<bool(cudaStream_t)> filter;  ///< Empty once its capture has failed.
    std::shared_ptr<void> declared;
    cudaStream_t on;
    std::thread::id thread = std::this_thread::get_id();
    bool has_served = false;
  };

  std::vector<chosen_pool>::iterator find_chosen(c10::MempoolId_t id) {
    return std::ranges::find(chosen_, id, &chosen_pool::id);
  }

  void note_chosen() {
    any_is_chosen_ =
        std::ranges::any_of(chosen_, [](const chosen_pool& each) { return !!each.filter; });
  }

  choice choice_of(c10::MempoolId_t id, cudaStream_t on) {
    named_pool& its = pools_.at(id);
    const bool has_own_segments = its.source || its.one_block_each;
    if (!has_own_segments && pages_are_wanted()) return {id, its.own};
    if (!its.beside) {
      const auto segments = std::make_shared<guest_segments>(gpu_, id, its.source, events_);
      its.beside = std::make_shared<guest>(
          guest{id, segments, memory_.make_guest(segments, its.one_block_each)});
      // Symmetric memory has such a pool, and a rank that lost a segment would meet the others
      // alone.
      if (its.source && its.one_block_each) its.beside->blocks->stop_lending();
    }
    // Those segments are the pool's alone anyway, so only a graph needs its blocks to be kept.
    return {id, has_own_segments && !is_capturing(on) ? nullptr : its.own, its.beside};
  }

  c10::DeviceIndex gpu_;
  gpu_memory& memory_;
  history& events_;
  std::atomic<bool> any_is_chosen_{false};
  std::recursive_mutex mutex_;
  std::map<c10::MempoolId_t, named_pool> pools_;
  std::vector<chosen_pool> chosen_;
};

}  // namespace weir::python
