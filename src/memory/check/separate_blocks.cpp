// Checked blocks as allocations of the driver's, of just their size. A tool then reports a stray
// access as it happens, reads too, with its own stacks. The inner blocks are never touched. They
// keep budgets, statistics and recordings as they are without the tool.

#include <list>

#include "device/leaving_memory.hpp"
#include "memory/check/checker.hpp"
#include "memory/pool/pool_state.hpp"
#include "os/process_exit.hpp"

namespace weir::detail {
namespace {

class separate_blocks final : public checker {
 public:
  explicit separate_blocks(pool_state& pool) : checker(pool) {}

  ~separate_blocks() override {
    for (leaving& each : leaving_) {
      if (pool_.device().is_gone()) keep_until_exit(std::move(each.memory));
      if (each.memory) give_back_after(each.waits, {std::move(each.memory), frees_may_stall()});
    }
  }

  bool drain() override {
    const std::lock_guard lock(lock_);
    release_finished();
    return false;
  }

 private:
  struct leaving {
    std::shared_ptr<region> memory;
    stream_set waits;
  };

  bool prepare(block& made, std::size_t alignment) override {
    release_finished();
    alignment = std::max(alignment, pool_.block_alignment());
    for (const std::size_t padding : {std::size_t{0}, alignment}) {
      made.memory = pool_.device().allocate({.kind = pool_.kind(),
                                             .bytes = made.outer.size + padding,
                                             .alignment = alignment,
                                             .driver_allocated = true,
                                             .is_one_block = true});
      if (!made.memory) return false;
      made.outer.base = made.memory.get();
      made.outer.offset = round_up(made.memory->address(), alignment) - made.memory->address();
      if (made.outer.offset == 0) break;
    }
    return true;
  }

  void retire(block gone, stream_state* last, epoch covering) noexcept override {
    if (!pool_.device().is_gone()) {
      try {
        fence_users(gone);
        stream_set waits = gone.users;
        waits.drop_if(
            [&](const auto& each) { return each.stream->retain_until_done(gone.memory); });
        if (const std::lock_guard lock(lock_); waits.size() != 0)
          leaving_.push_back({gone.memory, std::move(waits)});
        gone.memory.reset();
        if (pool_.device().backend() != backend_kind::cpu) drain();
      } catch (const std::exception&) {
        // Nobody can tell when its last use ends.
        if (gone.memory) keep_until_exit(gone.memory);
      }
    }
    free_plainly(gone, last, covering);
  }

  void look() override { drain(); }

  void release_finished() {
    if (pool_.device().capturing() || pool_.device().is_gone()) return;
    leaving_.remove_if([&](leaving& each) {
      if (!each.waits.have_passed()) return false;
      give_back_after({}, {std::move(each.memory), frees_may_stall()});
      return true;
    });
  }

  [[nodiscard]] bool frees_may_stall() const {
    return pool_.device().traits(pool_.kind()).release_waits_for_device;
  }

  std::list<leaving> leaving_;
};

}  // namespace

std::unique_ptr<checker> make_separate_blocks(pool_state& pool) {
  return std::make_unique<separate_blocks>(pool);
}

}  // namespace weir::detail
