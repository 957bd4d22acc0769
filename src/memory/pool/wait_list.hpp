#pragma once

#include <chrono>
#include <utility>
#include <vector>

#include <weir/pool.hpp>

#include "memory/pool/may_unlock.hpp"
#include "memory/pool/stream_table.hpp"

namespace weir::detail {

/// An epoch for each of some streams. It is filled under the pool's lock, and acted on without.
/// All the pool's fences, polls and waits for free blocks are made here.
class wait_list {
 public:
  struct wait {
    stream_id id;
    stream_state* stream;
    epoch until;
    bool fence_failed = false;
    bool poll_failed = false;
  };

  /// It must also end under the lock. It borrows the storage of `spare`, which is empty.
  wait_list(stream_table& streams, pool_stats& stats, std::vector<wait>& spare)
      : streams_(streams), stats_(stats), spare_(spare), waits_(std::exchange(spare, {})) {}
  wait_list(const wait_list&) = delete;
  wait_list& operator=(const wait_list&) = delete;
  ~wait_list();

  /// Does nothing if the epoch is known to be completed.
  void add(stream_id id, epoch until);
  [[nodiscard]] const std::vector<wait>& all() const { return waits_; }
  [[nodiscard]] bool empty() const { return waits_.empty(); }

  /// Fences the streams that allow it, and asks how far each is. A stream that fails keeps its
  /// blocks: its owner hears of the failure, and this caller goes on.
  void poll(may_unlock lock);
  /// Holds back the later work of `waiter` until all have passed.
  void enqueue_on(stream_state& waiter, may_unlock lock);
  /// Blocks until all have passed. Only a pool at its limit may.
  void block_host(may_unlock lock);
  /// As `poll`, but gives them some time. Returns whether all have passed.
  bool block_host_for(std::chrono::milliseconds longest, may_unlock lock);

 private:
  stream_table& streams_;
  pool_stats& stats_;
  std::vector<wait>& spare_;
  std::vector<wait> waits_;
};

}  // namespace weir::detail
