#pragma once

#include <array>
#include <cassert>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "blocks/offset_allocator.hpp"
#include "device/graphs.hpp"

namespace weir::detail {

/// A stream's number in one pool. It is also the shelf that holds the stream's frees.
using stream_id = shelf_id;
inline constexpr stream_id no_stream = shelf::idle;

/// What a pool knows of one stream.
struct stream_record {
  std::shared_ptr<stream_state> stream;  ///< Null for an id that can be used again.
  // Only for a lane, whose frees are all parked. `stream` keeps both.
  const graph_state* graph = nullptr;
  stream_state* real = nullptr;
  /// The live blocks, uses and `wait_list`s that name it. The record stays while there are any.
  std::size_t references = 0;
  epoch last_free = 0;     ///< The latest epoch that a free block has had to wait for.
  epoch collected = 0;     ///< What it had completed when its blocks were last looked at.
  bool has_frees = false;  ///< Its shelf may have blocks.
  bool fences_each_free = false;
  epoch drops_fences_at = 0;
  // When the pool last asked.
  bool refused_a_fence = false;
  bool refused_a_poll = false;
  stream_id frees_went_to = no_stream;  ///< Where the last of its blocks was parked.
  std::size_t parked_bytes = 0;
  // How far it had got, and what it had parked, when a brief wait for it last came to nothing.
  std::optional<epoch> stalled_at = std::nullopt;
  std::size_t parked_at_stall = 0;

  [[nodiscard]] bool may_still_replay() const { return graph != nullptr && !graph->has_ended(); }
  [[nodiscard]] bool is_stalled() const { return stalled_at == stream->completed(); }
  [[nodiscard]] bool has_unfinished_frees() const {
    return stream && stream->completed() < last_free;
  }
  /// Whether a wait for the epoch can be expected to work.
  [[nodiscard]] bool can_reach(epoch point) const {
    if (refused_a_poll || graph != nullptr) return point <= stream->completed();
    return point <= stream->sealed() || (stream->takes_late_fences() && !refused_a_fence);
  }
};

/// The streams that a pool knows.
class stream_table {
 public:
  stream_record& operator[](stream_id id) { return records_[id]; }
  const stream_record& operator[](stream_id id) const { return records_[id]; }
  [[nodiscard]] bool several() const { return several_; }

  /// `no_stream` if it is not known.
  [[nodiscard]] stream_id find(const stream_state& stream) const {
    const slot_entry& entry = by_slot_[stream.slot() & slot_mask_];
    if (entry.stream != &stream) [[unlikely]]
      return no_stream;
    return entry.id;
  }

  stream_id add(stream_state& stream, offset_allocator& blocks) {
    assert(find(stream) == no_stream);
    stream_record made{.stream = stream.shared_from_this()};
    if (const graph_lane* const lane = stream.as_lane()) {
      const auto both = std::make_shared<std::array<std::shared_ptr<stream_state>, 2>>(
          std::array{made.stream, lane->real()});
      made = {{both, &stream}, lane->graph().get(), both->back().get()};
    }
    if (stream.slot() > slot_mask_) {
      by_slot_.resize(std::bit_ceil(stream.slot() + 1));
      slot_mask_ = std::bit_ceil(stream.slot() + 1) - 1;
    }
    stream_id id = shelf::first_owner;
    while (id < records_.size() && records_[id].stream) id += 2;
    if (id >= records_.size()) {
      records_.reserve(std::bit_ceil(std::size_t{id} + 1));
      records_.resize(std::size_t{blocks.add_owner()} + 1);
      several_ = id != shelf::first_owner;
    }
    records_[id] = std::move(made);
    by_slot_[stream.slot()] = {&stream, id};
    return id;
  }

  /// Letting go of the result may call the driver.
  [[nodiscard]] std::shared_ptr<stream_state> remove(stream_id id) {
    assert((*this)[id].references == 0);
    by_slot_[(*this)[id].stream->slot()] = {};
    return std::move((*this)[id].stream);
  }

  /// Calls `visit(id)` for each. `visit` must not add one.
  template <class Visit>
  void for_each(Visit visit) const {
    for (std::size_t id = shelf::first_owner; id < records_.size(); id += 2) {
      if (records_[id].stream) visit(static_cast<stream_id>(id));
    }
  }

 private:
  struct slot_entry {
    const stream_state* stream = nullptr;
    stream_id id = no_stream;
  };

  std::vector<slot_entry> by_slot_{1};
  std::uint32_t slot_mask_ = 0;         // its size, less 1
  std::vector<stream_record> records_;  // by id
  bool several_ = false;
};

}  // namespace weir::detail
