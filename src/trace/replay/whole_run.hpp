// A history as calls on an allocator, with all that a card must hold, and the player of it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trace/read/history.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {

/// Something that happened between two operations.
struct run_mark {
  enum class kind : std::uint8_t {
    give_back,  ///< The program freed `about`, which waits for other streams.
    empty_cache,
    release_pool,  ///< The private pool of `about`'s queue has no user left.
    request,       ///< It failed, and the program went on.
  };

  std::size_t before = 0;
  kind is = kind::empty_cache;
  operation about{};
  std::size_t failure = 0;  ///< For a request, its place in the history's failures.
};

struct whole_run {
  /// Starts with the older blocks. The request that ended the job is an allocation and its free.
  trace calls;
  /// For each operation, its place in the history's blocks, or `no_block`.
  std::vector<std::uint32_t> blocks;
  static constexpr std::uint32_t no_block = UINT32_MAX;
  /// For each queue, the history's stream.
  std::vector<std::uint16_t> streams;
  std::vector<run_mark> marks;
  std::size_t older_operations = 0;
  std::uint64_t older_bytes = 0;
  std::optional<std::size_t> fatal_operation;
  /// The most that the recorded allocator held, or 0.
  std::uint64_t recorded_peak = 0;
  /// What it held and what the driver had left, at the last failure that tells both.
  std::optional<std::uint64_t> recorded_card;
  /// Whether the driver mostly gave out each segment below the one before.
  bool addresses_fall = true;
};

whole_run whole_run_of(const history& past, const block_order& order);

/// An allocator that a run is played on.
class replay_target {
 public:
  virtual ~replay_target() = default;

  /// Gives how many it served before it ran out. They are the run's, or one request and its free.
  virtual std::size_t play(std::span<const operation> steps) = 0;
  /// Never gets a request.
  virtual void follow(const run_mark& mark) = 0;
  [[nodiscard]] virtual std::uint64_t peak_held_bytes() const = 0;
};

struct run_outcome {
  std::size_t operations = 0;  ///< That were served.
  bool finished = false;
  std::uint64_t peak_held_bytes = 0;
  /// The history's failures that were served here.
  std::vector<bool> served;
};

/// Failed requests that the program got over are tried, and freed at once, or else left out.
enum class caught_failures : std::uint8_t { left_out, tried };

run_outcome play_whole(const whole_run& run, const history& past, replay_target& target,
                       caught_failures caught = caught_failures::left_out);

}  // namespace weir::detail
