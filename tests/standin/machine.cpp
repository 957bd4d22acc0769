// What every call goes through, and the tests' way in.

#include "standin/machine.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "standin/lanes.hpp"

namespace weir::standin {
namespace {

CUresult planned_failure_of(std::string_view function, bool among_all) {
  auto& planned = the_machine().planned_failure;
  if (!planned || (planned->function.empty() ? !among_all : planned->function != function)) {
    return CUDA_SUCCESS;
  }
  if (planned->calls_before-- != 0) return CUDA_SUCCESS;
  return std::exchange(planned, std::nullopt)->code;
}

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

machine& the_machine() {
  static auto* const only = new machine;  // still there to refuse calls that come after the exit
  return *only;
}

thread_state& this_thread() {
  static std::atomic<std::uint64_t> threads{0};
  // In the usual model, ThreadSanitizer takes glibc's free of a detached thread's copy for a race.
  [[gnu::tls_model("initial-exec")]] thread_local thread_state state{
      {}, 0, CU_STREAM_CAPTURE_MODE_GLOBAL, ++threads, false};
  return state;
}

bool gpu::take(std::size_t bytes) {
  if (bytes > the_machine().card_bytes - used_bytes) return false;
  used_bytes += bytes;
  return true;
}

call::call(const char* function, unsigned needed)
    : function_(function), lock_(the_machine().mutex, std::defer_lock) {
  require(!this_thread().in_a_destructor, "a user object's destructor may not call the driver");
  lock_.lock();
  machine& state = the_machine();
  require(!state.shut_down, "the driver has shut down");
  require(state.started, "cuInit must come first");
  ++state.calls[function];
  if ((needed & no_capture) != 0) {
    require(!capture_forbids_unsafe_calls(), "an unsafe call spoils a graph capture");
  }
  const thread_state& thread = this_thread();
  if ((needed & streams_context) != 0 && thread.depth == 0) {
    refusal_ = CUDA_ERROR_INVALID_CONTEXT;
  } else if ((needed & (a_context | streams_context)) != 0) {
    require(thread.depth != 0, "no context is current");
    context_ = &live(state.contexts, thread.contexts.at(thread.depth - 1));
    refusal_ = context_->sticky_error;
  }
  if (refusal_ == CUDA_SUCCESS) refusal_ = planned_failure_of(function, (needed & luck) != 0);
}

void call::require(bool kept, const char* rule) const {
  if (kept) return;
  std::fprintf(stderr, "stand-in CUDA driver: %s breaks a rule: %s\n", function_, rule);
  std::abort();
}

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

CUresult cuInit(unsigned flags) {
  weir::standin::machine& state = weir::standin::the_machine();
  const std::lock_guard lock(state.mutex);
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  // NOLINTBEGIN(concurrency-mt-unsafe): as the real driver does
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && *visible == 0) return CUDA_ERROR_NO_DEVICE;
  if (std::exchange(state.started, true)) return CUDA_SUCCESS;
  if (const char* const mib = std::getenv("WEIR_STANDIN_MIB"))
    state.card_bytes = std::stoull(mib) << 20;
  state.always_busy = std::getenv("WEIR_STANDIN_BUSY") != nullptr;
  state.contexts_are_free = std::getenv("WEIR_STANDIN_FREE_CONTEXTS") != nullptr;
  // NOLINTEND(concurrency-mt-unsafe)
  std::atexit([] { weir::standin::the_machine().shut_down = true; });
  return CUDA_SUCCESS;
}
