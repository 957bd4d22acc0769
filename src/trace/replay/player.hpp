#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include <weir/pool.hpp>

#include "trace/read/trace.hpp"

namespace weir::detail {

/// Makes a trace's calls on a pool, through its public interface, with either kind of buffer.
template <class Buffer>
class basic_player {
 public:
  /// Watches nothing, at no cost.
  struct unobserved {
    void allocated(const operation& /*step*/, span /*block*/, const stream& /*on*/) {}
    void freeing(const operation& /*step*/, span /*block*/, const stream& /*on*/) {}
  };

  /// `streams` has one for each of the trace's queues.
  basic_player(const trace& recorded, pool& from, std::vector<stream> streams)
      : recorded_(recorded),
        pool_(from),
        streams_(std::move(streams)),
        blocks_(recorded.slots),
        homes_(recorded.slots) {}

  template <class Observer = unobserved>
  void play(Observer&& observer = {}) {
    play_part(recorded_.operations, observer);
  }

  /// Plays the trace's next operations.
  template <class Observer = unobserved>
  void play_part(std::span<const operation> steps, Observer&& observer = {}) {
    for (const operation& step : steps) {
      Buffer& block = blocks_[step.slot];
      const stream& on = streams_[step.stream];
      if (!step.frees) {
        block = allocate(step.bytes, on);
        homes_[step.slot] = step.stream;
        observer.allocated(step, block, on);
      } else if (homes_[step.slot] == step.stream) {
        observer.freeing(step, block, on);
        block.reset();
      } else {
        // No trace records how streams were ordered, but the program must have done this much.
        on.wait(streams_[homes_[step.slot]].record());
        observer.freeing(step, block, on);
        block.reset(on);
      }
    }
  }

  /// Frees the blocks that the trace leaves live, calling `before(slot, block, stream)` for each.
  template <class Before>
  void free_the_rest(Before before) {
    for (std::uint32_t slot = 0; slot < blocks_.size(); ++slot) {
      if (blocks_[slot].size() == 0) continue;
      before(slot, span(blocks_[slot]), streams_[homes_[slot]]);
      blocks_[slot].reset();
    }
  }

  void free_the_rest() {
    free_the_rest([](std::uint32_t, span, const stream&) {});
  }

  void synchronize() const {
    for (const stream& each : streams_) each.synchronize();
  }

 private:
  Buffer allocate(std::size_t bytes, const stream& on) {
    if constexpr (std::is_same_v<Buffer, buffer>) {
      return pool_.allocate(bytes, on);
    } else {
      return pool_.allocate_spillable(bytes, on);
    }
  }

  const trace& recorded_;
  pool& pool_;
  std::vector<stream> streams_;
  std::vector<Buffer> blocks_;
  std::vector<std::uint16_t> homes_;
};

using player = basic_player<buffer>;

}  // namespace weir::detail
