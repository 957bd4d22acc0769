// One GPU's private pools: those of graphs, and each `torch.cuda.MemPool`.
#pragma once

#include <map>
#include <mutex>

#include "history.hpp"

namespace weir::python {

/// A pool whose memory comes from an allocator of the user's, such as NCCL's. Each block is a
/// segment of that allocator's, which serves again for a request of its size on its stream.
struct foreign_memory {
  struct segment {
    std::size_t bytes;
    cudaStream_t on;
    bool is_live;
  };

  std::shared_ptr<caching::CUDAAllocator> source;
  std::map<void*, segment> segments;
};

struct named_pool {
  int users = 0;
  bool lends = false;  ///< To other requests that run out.
  std::shared_ptr<private_pool> own;
  foreign_memory foreign;
};

class private_pools {
 public:
  struct choice {
    c10::MempoolId_t id{0, 0};
    std::shared_ptr<private_pool> own = nullptr;
    bool is_foreign = false;
  };

  private_pools(c10::DeviceIndex gpu, gpu_memory& memory, history& events)
      : gpu_(gpu), memory_(memory), events_(events) {}

  [[nodiscard]] bool any_is_chosen() const {
    return any_is_chosen_.load(std::memory_order_relaxed);
  }

  /// The latest whose filter wants the stream.
  choice choose(cudaStream_t on) {
    const std::lock_guard lock(mutex_);
    for (auto each = chosen_.rbegin(); each != chosen_.rend(); ++each) {
      const named_pool& its = pools_.at(each->id);
      if (each->filter(on)) return {each->id, its.own, its.foreign.source != nullptr};
    }
    return {};
  }

  std::vector<choice> lenders() {
    const std::lock_guard lock(mutex_);
    std::vector<choice> all;
    for (const auto& [id, each] : pools_) {
      if (each.lends) all.push_back({id, each.own, each.foreign.source != nullptr});
    }
    return all;
  }

  void add_user(c10::MempoolId_t id, std::shared_ptr<caching::CUDAAllocator> source) {
    const std::lock_guard lock(mutex_);
    named_pool& its = pools_[id];
    if (!its.own) its.own = memory_.make_private_pool();
    if (source) its.foreign.source = std::move(source);
    ++its.users;
  }

  void begin(c10::MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
    std::shared_ptr<void> declared = memory_.declare_capture();
    const std::lock_guard lock(mutex_);
    TORCH_CHECK(find_chosen(id) == chosen_.end(),
                "beginAllocateToPool: already recording to mempool_id");
    add_user(id, nullptr);
    chosen_.push_back({id, std::move(filter), std::move(declared)});
    any_is_chosen_ = true;
  }

  void end(c10::MempoolId_t id) {
    const std::lock_guard lock(mutex_);
    const auto found = find_chosen(id);
    TORCH_CHECK(found != chosen_.end(), "endAllocatePool: not currently recording to mempool_id");
    chosen_.erase(found);
    any_is_chosen_ = !chosen_.empty();
  }

  /// Gives what `work(pool)` does.
  template <class Work>
  auto with(c10::MempoolId_t id, Work work) {
    const std::lock_guard lock(mutex_);
    const auto found = pools_.find(id);
    TORCH_CHECK(found != pools_.end(), "weir knows no such private pool");
    return work(found->second);
  }

  template <class Visit>
  void for_each(Visit visit) {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, each] : pools_) visit(id, each);
  }

  /// Ends those without users, whose graphs may still be running. Returns whether there were any.
  bool end_unused() {
    const std::lock_guard lock(mutex_);
    const auto is_unused = [](const auto& each) { return each.second.users == 0; };
    if (!chosen_.empty() || std::none_of(pools_.begin(), pools_.end(), is_unused)) return false;
    memory_.wait_for_gpu();
    for (auto& each : pools_) {
      if (!is_unused(each)) continue;
      foreign_memory& foreign = each.second.foreign;
      std::erase_if(foreign.segments, [&](const auto& part) {
        if (part.second.is_live) return false;
        note(action::SEGMENT_FREE, each.first, part.first, part.second);
        foreign.source->raw_delete(part.first);
        return true;
      });
    }
    std::erase_if(pools_, [&](const auto& each) {
      return is_unused(each) && each.second.foreign.segments.empty();
    });
    return true;
  }

  /// With `only_cached`, null in place of a new segment.
  void* take_foreign(c10::MempoolId_t id, std::size_t bytes, cudaStream_t on, bool only_cached) {
    return with(id, [&](named_pool& its) -> void* {
      for (auto& [address, each] : its.foreign.segments) {
        if (each.is_live || each.on != on || each.bytes < bytes || each.bytes / 2 > bytes) continue;
        each.is_live = true;
        return address;
      }
      if (only_cached) return nullptr;
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      void* const made = its.foreign.source->raw_alloc(bytes);
      if (made == nullptr) throw std::bad_alloc();
      note(action::SEGMENT_ALLOC, id, made, its.foreign.segments[made] = {bytes, on, true});
      return made;
    });
  }

  /// One that other streams use too serves no further request.
  void free_foreign(c10::MempoolId_t id, void* address, bool is_shared) {
    with(id, [&](named_pool& its) {
      foreign_memory::segment& freed = its.foreign.segments.at(address);
      freed.is_live = false;
      if (is_shared) freed.on = cudaStreamPerThread;
    });
  }

 private:
  struct chosen_pool {
    c10::MempoolId_t id;
    std::function<bool(cudaStream_t)> filter;
    std::shared_ptr<void> declared;
  };

  std::vector<chosen_pool>::iterator find_chosen(c10::MempoolId_t id) {
    return std::find_if(chosen_.begin(), chosen_.end(),
                        [&](const chosen_pool& each) { return each.id == id; });
  }

  void note(action what, c10::MempoolId_t id, void* address, const foreign_memory::segment& part) {
    if (!events_.is_wanted()) return;
    events_.add(what, gpu_, reinterpret_cast<std::uintptr_t>(address), part.bytes, part.on, id,
                nullptr);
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
