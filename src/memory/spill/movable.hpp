#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include <weir/buffer.hpp>
#include <weir/spill.hpp>

#include "device/span_claims.hpp"
#include "device/stream_set.hpp"
#include "memory/pool/labels.hpp"
#include "memory/spill/placer.hpp"

namespace weir::detail {

/// What a `spillable_buffer` shares with the pool that may move it. Any thread may use it.
class movable {
 public:
  /// What a mover needs to know to choose among buffers.
  struct sighting {
    place where;
    bool may_move;
    allocation block;
    planned_buffer plan;
  };

  /// It keeps the calling thread's label. `placer` may be null.
  movable(buffer block, place where, const planned_buffer& plan, stream_state& home,
          std::shared_ptr<spill_placer> placer);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::size_t size() const { return plan_.bytes; }
  [[nodiscard]] const label& name() const { return name_; }
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  [[nodiscard]] span bytes() const;
  [[nodiscard]] sighting look() const;

  void set_priority(int priority);
  void add_lock(int change);
  void used_on(const stream& other);
  /// On its own streams, or in the order of `last_user`.
  void free(const stream* last_user) noexcept;

  /// Copies the buffer into `target`, a block on the other side that was allocated on `on`, and
  /// lives there from then on. False if it is held, or has been freed. If it throws, it has not
  /// moved.
  bool move_into(buffer target, const stream& on);

 private:
  [[nodiscard]] span whole() const;
  void note_captures() const;
  [[nodiscard]] bool is_held() const;
  void note_user(stream_state& user);
  void copy_between_waits(span target, stream_state& on);
  void hold_users_behind(stream_state& on);

  std::uint64_t id_;
  planned_buffer plan_;  // its priority is under the lock
  std::shared_ptr<spill_placer> placer_;
  label name_ = current_label() != nullptr ? *current_label() : nullptr;
  std::atomic<std::uint64_t> generation_{0};

  mutable long_lock mutex_;
  buffer block_;
  place where_;
  mutable int locks_ = 0;
  mutable std::vector<std::shared_ptr<graph_state>> graphs_;  // that may have its address
  mutable span_claims claims_;
  stream_set users_;
  /// On `sim`, one for each generation, so that a span from an earlier one can be reported.
  std::vector<std::unique_ptr<region>> views_;
};

}  // namespace weir::detail
