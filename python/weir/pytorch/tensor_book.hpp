// The live blocks of all GPUs, and PyTorch's statistics of them.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <optional>
#include <thread>

#include "private_pools.hpp"

namespace weir::python {

struct tensor_block {
  std::size_t asked_bytes = 0;
  cudaStream_t on = nullptr;
  c10::MempoolId_t pool{0, 0};
  stack where = nullptr;
  c10::DeviceIndex gpu = 0;
  bool on_external = false;
  bool is_foreign = false;
  bool is_shared = false;  ///< Only a foreign one knows that other streams use it.
  bool is_sent = false;    ///< To another process.

  [[nodiscard]] their_stream stream() const { return {on, on_external}; }
  [[nodiscard]] std::size_t bytes() const {
    return (asked_bytes + tensor_granule - 1) / tensor_granule * tensor_granule;
  }
};

class tensor_book {
 public:
  void add(void* address, tensor_block block) {
    const std::lock_guard lock(lock_);
    count(block, [](auto& figure, std::size_t amount) { figure.increase(amount); });
    blocks_.emplace(address, std::move(block));
  }

  std::optional<tensor_block> take(void* address) {
    const std::lock_guard lock(lock_);
    const auto found = blocks_.find(address);
    if (found == blocks_.end()) return std::nullopt;
    std::optional<tensor_block> taken = std::move(found->second);
    blocks_.erase(found);
    count(*taken, [](auto& figure, std::size_t amount) { figure.decrease(amount); });
    return taken;
  }

  /// It also sets that flag of the block, if one is given.
  std::optional<tensor_block> find(const void* address, bool tensor_block::*flag = nullptr) {
    const std::lock_guard lock(lock_);
    const auto found = blocks_.find(const_cast<void*>(address));
    if (found == blocks_.end()) return std::nullopt;
    if (flag != nullptr) found->second.*flag = true;
    return found->second;
  }

  /// Of one private pool, if that is given.
  std::map<void*, tensor_block> list(c10::DeviceIndex gpu, std::optional<c10::MempoolId_t> pool) {
    const std::lock_guard lock(lock_);
    std::map<void*, tensor_block> all;
    for (const auto& [address, each] : blocks_) {
      if (each.gpu == gpu && each.pool == pool.value_or(each.pool)) all.emplace(address, each);
    }
    return all;
  }

  /// Gives what `work(statistics)` does. It must be brief.
  template <class Work>
  auto with_stats(c10::DeviceIndex gpu, Work work) {
    const std::lock_guard lock(lock_);
    return work(stats_.at(gpu));
  }

 private:
  /// Held for tens of nanoseconds, beside which a mutex's second atomic operation counts.
  class brief_lock {
   public:
    void lock() {
      while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    void unlock() { held_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool> held_{false};
  };

  template <class Change>
  void count(const tensor_block& block, Change change) {
    caching::DeviceStats& stats = stats_[block.gpu];
    const std::size_t by_size = block.bytes() <= (1 << 20) ? 1 : 2;
    for (const std::size_t kind : {std::size_t{0}, by_size}) {
      change(stats.allocation[kind], 1);
      change(stats.allocated_bytes[kind], block.bytes());
      change(stats.requested_bytes[kind], block.asked_bytes);
    }
  }

  brief_lock lock_;
  ska::flat_hash_map<void*, tensor_block> blocks_;
  std::array<caching::DeviceStats, C10_COMPILE_TIME_MAX_GPUS> stats_{};
};

/// Adds the GPU's memory to a snapshot. A segment is as many neighbouring blocks as have one owner.
inline void add_segments(caching::SnapshotInfo& snapshot, c10::DeviceIndex gpu, gpu_memory& memory,
                         private_pools& pools, tensor_book& book) {
  const std::map<void*, tensor_block> tensors = book.list(gpu, std::nullopt);
  std::vector<caching::SegmentInfo> found;
  const auto add = [&](stretch part, c10::MempoolId_t owner, bool is_foreign) {
    // In a checked pool, the tensor starts after a guard.
    auto* const start = reinterpret_cast<char*>(part.address);  // NOLINT(*-int-to-ptr)
    const auto known = tensors.lower_bound(start);
    const tensor_block its = known != tensors.end() && known->first < start + part.bytes
                                 ? known->second
                                 : tensor_block{part.bytes, nullptr, owner};
    if (is_foreign || found.empty() || found.back().owner_private_pool_id != its.pool ||
        found.back().address + found.back().total_size != part.address) {
      caching::SegmentInfo& next = found.emplace_back();
      next.device = gpu;
      next.registration_counter = static_cast<std::int32_t>(found.size());
      next.address = part.address;
      next.is_large = true;
      next.is_expandable = !is_foreign;
      next.owner_private_pool_id = its.pool;
    }
    caching::SegmentInfo& home = found.back();
    home.total_size += part.bytes;
    if (part.is_live) {
      home.active_size = home.allocated_size += part.bytes;
      home.requested_size += its.asked_bytes;
      home.stream = its.on;
      home.blocks.push_back({part.bytes, its.asked_bytes, 0, true, true, its.where});
    } else if (home.blocks.empty() || home.blocks.back().allocated) {
      home.blocks.push_back({part.bytes, 0, 0, false, false, nullptr});
    } else {
      home.blocks.back().size += part.bytes;
    }
  };
  std::map<const void*, c10::MempoolId_t> owners;
  pools.for_each(
      [&](c10::MempoolId_t id, const named_pool& each) { owners[each.own->key()] = id; });
  for (const stretch& each : memory.layout()) add(each, owners[each.owner], false);
  pools.for_each([&](c10::MempoolId_t id, const named_pool& each) {
    for (const auto& [address, part] : each.foreign.segments)
      add({reinterpret_cast<std::uintptr_t>(address), part.bytes, part.is_live, nullptr}, id, true);
  });
  snapshot.segments.insert(snapshot.segments.end(), found.begin(), found.end());
}

}  // namespace weir::python
