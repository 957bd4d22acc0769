// Threads take chunks in order. Each reduces its chunk, which brings it into its own cache, passes
// the carry on to the next, and scans it from there. So memory is read once and written once.

#include "scan/cpu/chunks.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <new>

#include "core/locks.hpp"
#include "core/sizes.hpp"
#include "os/helper_threads.hpp"

namespace weir::detail {
namespace {

constexpr std::size_t chunk_bytes = 128 * kib;
constexpr std::size_t chunks_for_each_thread = 4;
/// With its input, a larger output does not stay in the last cache of most processors.
constexpr std::size_t cached_output_bytes = 16 * mib;
/// Longer than a sleep lasts. Otherwise a thread that waits for a sleeping one falls asleep too,
/// and they go on like that in turn, slower than one alone.
constexpr unsigned patient_rounds = 4096;

struct chunk_chain {
  alignas(64) std::atomic<std::size_t> taken{0};
  /// The chunk that `carry` comes before.
  alignas(64) std::atomic<std::size_t> turn{0};
  std::atomic<bool> failed{false};
  any_item carry;
};

static_assert(sizeof(chunk_chain) == host_workspace_bytes);

class host_scanner {
 public:
  host_scanner(const host_scan& job, const host_operator& combine) : job_(job), combine_(combine) {}

  /// Scans the items from `first` up to `end`, which come after `carry`.
  void scan_part(std::size_t first, std::size_t end, const any_item& before) const {
    any_item carry = before;
    const std::size_t size = job_.item_bytes;
    const bool past_the_caches = job_.count * size > cached_output_bytes && job_.in != job_.out;
    const auto scan_range = [&](std::size_t from, std::size_t to) {
      if (from == to) return;
      combine_.scan({job_.in + from * size, job_.out + from * size, to - from, job_.inclusive,
                     past_the_caches},
                    &carry);
    };
    if (first == 0 && !job_.has_initial) {
      std::memcpy(&carry, job_.in, size);
      std::memcpy(job_.out, &carry, size);
      // The rest then starts on a cache line if the items do, so that no vector straddles two.
      first = std::min<std::size_t>(end, 16);
      scan_range(1, first);
    }
    scan_range(first, end);
    if (end == job_.count && job_.total != nullptr) std::memcpy(job_.total, &carry, size);
  }

  void take_chunks(chunk_chain& chain, std::size_t chunk_items) const {
    for (std::size_t chunk = chain.taken++; chunk * chunk_items < job_.count;
         chunk = chain.taken++) {
      const std::size_t first = chunk * chunk_items;
      const std::size_t end = std::min(first + chunk_items, job_.count);
      any_item own;
      combine_.reduce(job_.in + first * job_.item_bytes, end - first, &own);
      for (unsigned round = 0; chain.turn != chunk; ++round) {
        if (chain.failed) return;
        back_off(round, patient_rounds);
      }
      const any_item before = chain.carry;
      if (chunk == 0 && !job_.has_initial) {
        chain.carry = own;
      } else {
        combine_.scan({&own, &own, 1, true, false}, &chain.carry);
      }
      chain.turn = chunk + 1;
      scan_part(first, end, before);
    }
  }

 private:
  const host_scan& job_;
  const host_operator& combine_;
};

}  // namespace

void host_scan::run(const host_operator& combine) const {
  const host_scanner scanner(*this, combine);
  const std::size_t chunk_items = round_down(chunk_bytes / item_bytes, 64);
  const std::size_t threads = count / (chunk_items * chunks_for_each_thread);
  if (threads < 2 || workspace == nullptr) return scanner.scan_part(0, count, initial);

  auto* const chain = new (workspace) chunk_chain{.carry = initial};
  std::exception_ptr failure;
  run_with_helpers(threads - 1, [&] {
    try {
      scanner.take_chunks(*chain, chunk_items);
    } catch (...) {
      if (!chain->failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace weir::detail
