#pragma once

#include <array>
#include <functional>

#include "world.hpp"

namespace weir::test::soak {

/// What one thread does. Its blocks and graphs last from one pool to the next.
class worker {
 public:
  worker(world& shared, std::uint64_t seed) : world_(shared), random_(seed) {}

  /// An operation is an allocation or a free.
  void run(std::size_t operations);
  void let_go_of_all();

 private:
  bool one_in(std::uint64_t count) { return random_() % count == 0; }
  std::size_t any_size(std::size_t scale);
  void count_operations(std::size_t more);

  void allocate_and_fill(filled_block& slot, const stream& on, pool& from, std::size_t scale);
  void check_and_free(filled_block ending);
  void disturb();

  // These are in features.cpp.
  void capture_a_graph();
  void replay_a_graph();
  void share_a_block();
  void stall_two_streams();
  void spill_a_buffer();
  void use_a_scratchpad();

  struct graph {
    std::optional<stream> on;
    std::function<void()> replay;
    buffer result;
    std::uint8_t value = 0;
  };

  struct filled_spillable {
    std::optional<stream> home;
    spillable_buffer block;
    std::uint8_t value = 0;
  };

  world& world_;
  randomness random_;
  std::array<filled_block, 64> slots_;
  std::array<graph, 2> graphs_;
  std::array<filled_spillable, 4> spillables_;
  std::size_t done_ = 0;
};

}  // namespace weir::test::soak
