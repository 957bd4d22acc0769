#include "simulation/callers.hpp"

#include <cxxabi.h>

#include <cstring>

#include <boost/context/fiber.hpp>
#include <boost/context/fixedsize_stack.hpp>

#include "core/locks.hpp"
#include "device/attention.hpp"
#include "memory/pool/labels.hpp"

// AddressSanitizer must hear of each change of stack. Without it, these are null.
// NOLINTBEGIN(*-reserved-identifier,*-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
// NOLINTEND(*-reserved-identifier,*-identifier-naming)

namespace weir::test::simulation {

struct stack_bounds {
  const void* bottom = nullptr;
  std::size_t bytes = 0;
};

namespace {

using boost::context::fiber;

constexpr std::size_t stack_bytes = std::size_t{512} << 10;

void leave_for(const stack_bounds& next, void** own) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(own, next.bottom, next.bytes);
}

void arrive_from(stack_bounds& last, void* own) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(own, &last.bottom, &last.bytes);
}

/// Takes along what a thread would have of its own: its label, and the exceptions that it is
/// handling.
void switch_to(fiber& other, stack_bounds& others_stack) {
  std::array<std::byte, 2 * sizeof(void*)> exceptions{};
  std::memcpy(exceptions.data(), abi::__cxa_get_globals(), exceptions.size());
  std::memset(static_cast<void*>(abi::__cxa_get_globals()), 0, exceptions.size());
  const detail::as_labelled none(nullptr);
  --detail::reasons_for_attention;  // or nobody would take the fast path
  void* own = nullptr;
  leave_for(others_stack, &own);
  other = std::move(other).resume();
  arrive_from(others_stack, own);
  ++detail::reasons_for_attention;
  std::memcpy(static_cast<void*>(abi::__cxa_get_globals()), exceptions.data(), exceptions.size());
}

fiber* scheduler = nullptr;  // while a caller runs
stack_bounds schedulers_stack;

}  // namespace

struct callers::caller {
  boost::context::fixedsize_stack stacks{stack_bytes};
  stack_bounds stack;
  fiber rest;
  fiber back;
};

callers::callers(const std::vector<std::function<void()>>& bodies) {
  for (const std::function<void()>& body : bodies) {
    caller& made = *all_.emplace_back(std::make_unique<caller>());
    const boost::context::stack_context stack = made.stacks.allocate();
    made.stack = {static_cast<std::byte*>(stack.sp) - stack.size, stack.size};
    made.rest = fiber(std::allocator_arg, boost::context::preallocated(stack.sp, stack.size, stack),
                      made.stacks, [&made, body](fiber&& from) {
                        arrive_from(schedulers_stack, nullptr);
                        made.back = std::move(from);
                        body();
                        leave_for(schedulers_stack, nullptr);
                        return std::move(made.back);
                      });
  }
  detail::to_other_callers = [] {
    if (scheduler != nullptr) switch_to(*scheduler, schedulers_stack);
  };
}

callers::~callers() {
  detail::to_other_callers = nullptr;
}

bool callers::has_ended(std::size_t index) const {
  return !all_[index]->rest;
}

void callers::give_a_turn(std::size_t index) {
  scheduler = &all_[index]->back;
  switch_to(all_[index]->rest, all_[index]->stack);
  scheduler = nullptr;
}

}  // namespace weir::test::simulation
