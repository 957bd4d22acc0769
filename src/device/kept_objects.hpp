#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "core/locks.hpp"
#include "device/timeline.hpp"

namespace weir::detail {

/// What a stream's work still uses, though its owner has ended. No destructor waits for a stream,
/// since the stream may be waiting for that very thread. So the object stays here, until a wait for
/// the stream or a thread in the background finds its epoch completed.
class kept_objects {
 public:
  explicit kept_objects(stream_state& user) : user_(user) {}
  kept_objects(const kept_objects&) = delete;
  kept_objects& operator=(const kept_objects&) = delete;
  ~kept_objects();

  /// Lets go of `object` only once that epoch is completed. An idle stream gets a moment to pass
  /// the fence, and the object is then not kept at all.
  void add(epoch last_use, const std::shared_ptr<void>& object) noexcept;
  /// Lets go of all whose epoch is known to be completed.
  void let_go_of_finished() noexcept {
    if (any_.load(std::memory_order_acquire)) let_go_of_some();
  }
  /// Tries again to make the fences that have failed, since no later one will cover them.
  void note_closed() noexcept;

 private:
  using entry = std::pair<epoch, std::shared_ptr<void>>;

  [[nodiscard]] bool can_pass(epoch last_use) const;
  void have_watched();
  void look();
  void let_go_of_some() noexcept;
  std::shared_ptr<void> take_finished();

  stream_state& user_;
  std::atomic<bool> any_{false};
  long_lock entries_lock_;
  std::vector<entry> entries_;
  std::uint32_t watched_in_ = 0;  // the generation whose service thread looks after them
  long_lock letting_go_;  // so that the memory is back when a wait returns, whoever was first
};

}  // namespace weir::detail
