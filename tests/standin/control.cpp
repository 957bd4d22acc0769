// The tests' driver: where a real one gives an error that a right program never meets, or its
// behaviour is undefined, this one ends the process.
//
// It has three GPUs of 1 GiB (WEIR_STANDIN_MIB), the second without virtual memory or peers.
// WEIR_STANDIN_BUSY=1 keeps work from finishing until the host waits for it, and with
// WEIR_STANDIN_FREE_CONTEXTS=1 a context takes none of the card. Under the runtime, a copy or fill
// of over 1 MiB is made only at its ends, unless WEIR_STANDIN_WHOLE_COPIES=1. Each process has a
// machine of its own, so a page that another one still maps counts as free.

#include "standin/control.hpp"

#include <cstdio>
#include <cstdlib>

#include "standin/lanes.hpp"
#include "standin/machine.hpp"

namespace weir::standin {
namespace {

class controls final : public control {
 public:
  std::size_t calls(std::string_view function) override {
    const std::lock_guard lock(the_machine().mutex);
    std::size_t sum = 0;
    for (const auto& [name, count] : the_machine().calls) {
      if (function.empty() || name == function) sum += count;
    }
    return sum;
  }

  void fail(std::string_view function, std::size_t calls_before, int code) override {
    const std::lock_guard lock(the_machine().mutex);
    the_machine().planned_failure = {std::string(function), calls_before,
                                     static_cast<CUresult>(code)};
  }

  bool cancel_failure() override {
    const std::lock_guard lock(the_machine().mutex);
    return std::exchange(the_machine().planned_failure, std::nullopt).has_value();
  }

  void schedule(block_schedule chosen) override {
    const std::lock_guard lock(the_machine().mutex);
    the_schedule = chosen;
  }

  void behave(quirks chosen) override {
    const std::lock_guard lock(the_machine().mutex);
    the_machine().behaviour = chosen;
  }

  std::size_t mappings() override {
    const std::lock_guard lock(the_machine().mutex);
    return the_machine().mappings;
  }

  std::size_t contexts() override {
    const std::lock_guard lock(the_machine().mutex);
    return the_machine().contexts.live().size();
  }
};

}  // namespace

void set_up(machine& made) {
  // NOLINTBEGIN(concurrency-mt-unsafe): as the real driver does
  const char* const mib = std::getenv("WEIR_STANDIN_MIB");
  made.always_busy = std::getenv("WEIR_STANDIN_BUSY") != nullptr;
  made.contexts_are_free = std::getenv("WEIR_STANDIN_FREE_CONTEXTS") != nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
  made.card_bytes = made.most_bytes = mib != nullptr ? std::stoull(mib) << 20 : memory_bytes;
  made.gpu_count = gpu_count;
  made.plain_gpu = 1;
  made.multiprocessors = multiprocessors;
}

void note_broken_rule(const char* function, const char* rule, bool /*can_go_on*/) {
  std::fprintf(stderr, "stand-in CUDA driver: %s breaks a rule: %s\n", function, rule);
  std::abort();
}

void* find_other(const char* /*name*/) {
  return nullptr;
}

void note_estimate(const char* /*kind*/) {}

}  // namespace weir::standin

weir::standin::control* weir_standin_control() {
  static weir::standin::controls only;
  return &only;
}

std::size_t weir_standin_calls(const char* function) {
  return weir_standin_control()->calls(function);
}

std::size_t weir_standin_mappings() {
  return weir_standin_control()->mappings();
}
