// Threads take chunks in order. Each reduces its chunk, which brings it into its own cache, passes
// the carry on to the next, and finishes it from there. So memory is read once and written once.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <exception>
#include <new>

#include "core/locks.hpp"
#include "core/sizes.hpp"
#include "os/helper_threads.hpp"
#include "scan/engine.hpp"

namespace weir::detail {

inline constexpr std::size_t host_workspace_bytes = 192;

/// The call's count, or the number of that many bytes at `counted` if that is less.
inline std::size_t true_count(std::size_t most, const std::byte* counted, std::size_t bytes) {
  std::uint64_t given = 0;  // every supported processor has the low bytes first
  if (bytes != 0) std::memcpy(&given, counted, bytes);
  return bytes != 0 ? std::min<std::size_t>(most, given) : most;
}

class chunking {
 public:
  chunking(std::size_t count, std::size_t item_bytes)
      : count_(count), items_(std::max<std::size_t>(round_down(128 * kib / item_bytes, 64), 64)) {}

  /// Whether there is enough for two threads.
  static bool pays(std::size_t count, std::size_t item_bytes) { return count * item_bytes >= mib; }

  /// How many to use, if the caller allows `most`; 0 allows all.
  [[nodiscard]] std::size_t threads(unsigned most) const {
    const std::size_t wanted = std::min(count_ / (4 * items_), usable_threads());
    return std::max<std::size_t>(most != 0 ? std::min<std::size_t>(wanted, most) : wanted, 1);
  }

  [[nodiscard]] std::size_t size() const { return parts_of(count_, items_); }
  extent operator[](std::size_t chunk) const {
    return {chunk * items_, std::min((chunk + 1) * items_, count_)};
  }

  /// For each chunk: `reduce(items, own)`; then, one chunk at a time and in their order,
  /// `pass_on(items, own, carry)`; and then `finish(items, own, before)`, with the carry as it was.
  template <class Reduce, class PassOn, class Finish>
  void run(std::size_t threads, std::byte* workspace, const any_item& initial, Reduce reduce,
           PassOn pass_on, Finish finish) const {
    auto* const shared = new (workspace) chain{.carry = initial};
    std::exception_ptr failure;
    run_with_helpers(threads - 1, [&] {
      try {
        for (std::size_t chunk = shared->taken++; chunk < size(); chunk = shared->taken++) {
          any_item own;
          reduce((*this)[chunk], own);
          if (!shared->await_turn(chunk)) return;
          const any_item before = shared->carry;
          pass_on((*this)[chunk], own, shared->carry);
          shared->turn = chunk + 1;
          finish((*this)[chunk], own, before);
        }
      } catch (...) {
        if (!shared->failed.exchange(true)) failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  struct chain {
    /// Longer than a sleep lasts. Otherwise a thread that waits for a sleeping one falls asleep
    /// too, and they go on like that in turn, slower than one alone.
    static constexpr unsigned patient_rounds = 4096;

    [[nodiscard]] bool await_turn(std::size_t chunk) const {
      for (unsigned round = 0; turn != chunk; ++round) {
        if (failed) return false;
        back_off(round, patient_rounds);
      }
      return true;
    }

    alignas(64) std::atomic<std::size_t> taken{0};
    /// The chunk that `carry` comes before.
    alignas(64) std::atomic<std::size_t> turn{0};
    std::atomic<bool> failed{false};
    any_item carry;
  };
  static_assert(sizeof(chain) == host_workspace_bytes);

  std::size_t count_;
  std::size_t items_;
};

}  // namespace weir::detail
