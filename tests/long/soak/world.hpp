// What the soak's threads share.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "support/fixtures.hpp"

namespace weir::test::soak {

using randomness = std::mt19937_64;

struct filled_block {
  buffer block;
  std::optional<stream> home;
  std::optional<std::uint8_t> value;  ///< Nothing if the fill failed.
};

/// Drawn anew for each pool.
struct conditions {
  std::size_t scale = 1;
  bool budgeted = false;
  bool checked = false;
  bool calls_fail = false;
  bool streams_stall = false;
};

struct tally {
  using count = std::atomic<std::size_t>;
  count operations{0};
  count blocks_checked{0};
  count corrupt{0};
  count refusals{0};
  count failures{0};
  count streams{0};
  count stitched{0};
  count graphs{0};
  count sleeps{0};
  count shared{0};
  count guarded{0};
  count stalls{0};
  count moves{0};
  count scratchpads{0};
};

class world {
 public:
  static constexpr std::size_t stream_count = 16;

  explicit world(const device& on);

  /// The blocks of the last pool outlive it.
  void start_a_pool(randomness& random);
  /// With every block in place. No thread is running.
  void sleep_and_wake();
  /// What is still held once the pools and the streams are gone. Blocks and graphs must be.
  std::size_t leaked_bytes();

  stream any_stream(randomness& random);
  void replace_a_stream(randomness& random);
  void swap_with_other_threads(filled_block& slot);

  /// Where memory is real, only one end of a large block is written.
  [[nodiscard]] span touched(span block, std::uint8_t value) const;
  void expect(const stream& on, span block, std::uint8_t value);

  void plan_a_failure(std::size_t calls_before);
  void cancel_failure();
  /// False if it met a full pool or a planned failure.
  template <class Work>
  bool attempt(Work work) try {
    work();
    return true;
  } catch (const out_of_memory&) {
    ++seen.refusals;
    return false;
  } catch (const error& failure) {
    if (!was_planned(failure)) throw;
    ++seen.failures;
    return false;
  }

  const device gpu;
  const detail::backend_kind backend = detail::backend_of(gpu);
  const bool simulated = backend == detail::backend_kind::sim;
  const bool has_pages = detail::access::state(gpu).traits(memory::device).page_bytes != 0;
  conditions now;
  std::optional<pool> blocks;
  std::optional<pool> staging;
  tally seen;

 private:
  static bool was_planned(const error& failure);
  void end_the_pool();

  std::mutex mutex_;
  std::vector<stream> streams_;
  filled_block handed_over_;
};

}  // namespace weir::test::soak
