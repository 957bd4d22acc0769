// One device with its pools and streams, and what a program would know of them.
#pragma once

#include <array>
#include <cstdint>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <weir/sim.hpp>
#include <weir/weir.hpp>

#include "device/graphs.hpp"
#include "memory/graph_steps.hpp"

namespace weir::test::simulation {

/// Prints the seed with the reason, and ends the process.
[[noreturn]] void fail(const std::string& why);

inline void expect(bool holds, const char* promise) {
  if (!holds) fail(promise);
}

inline constexpr std::array<const char*, 3> label_names{nullptr, "weights", "cache"};

/// Counts for as long as it lives.
class counted {
 public:
  counted() = default;
  counted(std::shared_ptr<std::size_t> total, std::size_t amount)
      : total_(std::move(total)), amount_(amount) {
    *total_ += amount;
  }
  counted(counted&& other) noexcept = default;
  counted& operator=(counted other) noexcept {
    total_.swap(other.total_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  explicit operator bool() const { return total_ != nullptr; }
  ~counted() {
    if (total_) *total_ -= amount_;
  }

 private:
  std::shared_ptr<std::size_t> total_;
  std::size_t amount_ = 0;
};

struct queue {
  stream work;
  bool is_captured = false;
  std::size_t callers = 0;  ///< That are enqueuing work on it.
};

struct known_pool : std::enable_shared_from_this<known_pool> {
  std::size_t number = 0;
  std::optional<pool> memory;
  pool_options options;
  std::size_t callers = 0;
  std::size_t touchers = 0;  ///< A sleep waits for those that are enqueuing work on its blocks.
  /// No less than its blocks and requests could pin.
  std::size_t claimed_bytes = 0;

  bool is_changing = false;  ///< A caller is putting it to sleep, or waking it.
  bool serves = true;
  std::uint64_t sleeps = 0;
  std::array<bool, 3> is_awake{true, true, true};  ///< By label.
  std::array<std::uint64_t, 3> dropped_in{};       ///< The last sleep that did.
  std::unique_ptr<graph_family> graphs;            ///< Null while a caller has them.
  counted graphs_claim;
  std::shared_ptr<detail::graph_owner> private_pool;
  counted private_claim;
};

struct known_block {
  std::size_t number = 0;
  counted claim;
  std::shared_ptr<known_pool> from;
  std::weak_ptr<queue> home;
  std::size_t label = 0;
  std::uint64_t born_in = 0;  ///< The pool's count of sleeps.
  std::optional<std::uint8_t> value{};
  // It has one of these three.
  buffer plain{};
  spillable_buffer spillable{};
  shared_buffer shared{};
  std::shared_ptr<const void> kept_awake{};

  [[nodiscard]] span bytes() const {
    return plain.size() != 0 ? span(plain) : spillable.size() != 0 ? span(spillable) : span(shared);
  }
  [[nodiscard]] bool never_sleeps() const { return shared.size() != 0 || kept_awake; }
  [[nodiscard]] bool is_awake() const {
    return never_sleeps() ||
           (from->serves && (born_in == from->sleeps || from->is_awake.at(label)));
  }
};

/// How often each thing has happened, over all worlds.
using tally = std::map<std::string, std::size_t>;

class world {
 public:
  world(std::uint64_t seed, tally& seen);

  /// Plays it to its end, and gives the number of steps.
  std::size_t play();
  /// It differs between two runs of a seed only if something is not decided by the seed.
  [[nodiscard]] std::size_t digest() const { return digest_; }

  /// Prints what the current caller does, while one seed is replayed.
  template <class... Parts>
  void say(const Parts&... parts) const {
    if (tells_its_story) ((std::cout << caller_ << ": ") << ... << parts) << '\n';
  }
  static inline bool tells_its_story = false;

  std::size_t below(std::size_t count) { return random_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  [[nodiscard]] std::shared_ptr<queue> make_queue();
  [[nodiscard]] std::shared_ptr<known_pool> make_pool(memory kind);
  /// Counts what a block of that size could pin.
  counted claim(const std::shared_ptr<known_pool>& from, std::size_t bytes);

  /// Tells, after a request has failed, whether there was room for it all the while.
  class room_watch {
   public:
    room_watch(world& in, const known_pool& from);
    void check_refusal(const char* promise) const;

   private:
    world& world_;
    const known_pool& from_;
    std::size_t in_pool_;
    std::size_t in_all_ = 0;
    std::size_t claimed_before_;
  };

 private:
  std::mt19937_64 random_;

 public:
  /// A few large blocks go to and fro between sibling pools, on a device that has just room for
  /// them.
  const bool is_tight = one_in(8);
  const std::size_t typical_bytes;  ///< Blocks have up to eight times this.
  const std::size_t page_bytes;
  const bool calls_fail = !is_tight && one_in(3);
  const bool has_everything = !is_tight && one_in(3);
  const bool has_private_pools =
      !is_tight && one_in(4);  ///< Nobody can then tell whether there is room.
  const std::size_t usual_blocks = is_tight ? 1 : std::size_t{8} << below(4);
  const device gpu;
  tally& seen;

  std::vector<std::shared_ptr<queue>> queues;
  std::vector<std::shared_ptr<known_pool>> pools;
  std::vector<known_block> blocks;   ///< But for those that a caller is at work on.
  std::vector<std::size_t> weights;  ///< Of the actions, summed up.
  std::size_t blocks_ever = 0;
  std::size_t captures = 0;
  bool has_failed = false;  ///< A call may have, and a stream may be stuck since.

 private:
  void audit();
  void finish();

  std::vector<std::shared_ptr<known_pool>> all_pools_;
  std::size_t claimed_ever_ = 0;
  std::size_t digest_ = 0;
  std::size_t caller_ = 0;
  std::size_t services_ = 0;  // rounds of the thread that gives memory back
};

/// Does one thing that a program might, and throws whatever weir does.
void act(world& in);

}  // namespace weir::test::simulation
