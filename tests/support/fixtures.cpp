#include "support/fixtures.hpp"

#include <CL/cl.h>

#include <chrono>
#include <future>
#include <thread>

#include <weir/opencl.hpp>

#include "memory/pool_state.hpp"

namespace weir::test {

gate::gate(const device& owner, const stream& held) {
  if (owner.info().name == "cpu") {
    const auto promise = std::make_shared<std::promise<void>>();
    cpu::launch(held, [opened = promise->get_future()] { opened.wait(); });
    open_ = [promise] { promise->set_value(); };
  } else if (owner.info().name.starts_with("opencl")) {
    cl_event opened = clCreateUserEvent(opencl::context(owner), nullptr);
    EXPECT_EQ(clEnqueueBarrierWithWaitList(opencl::queue(held), 1, &opened, nullptr), CL_SUCCESS);
    open_ = [opened] {
      clSetUserEventStatus(opened, CL_COMPLETE);
      clReleaseEvent(opened);
    };
  }
}

void gate::open() {
  if (open_) std::exchange(open_, nullptr)();
}

void let_run(const stream& free_to_run) {
  const event end = free_to_run.record();
  for (int i = 0; i < 50 && !end.done(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::vector<std::uint8_t> contents(const stream& on, span memory) {
  std::vector<std::uint8_t> bytes(memory.size());
  on.download(std::span(bytes), memory);
  on.synchronize();
  return bytes;
}

void check_invariants(const pool& checked) {
  detail::access::state(checked).check();
}

bool overlap(span a, span b) {
  const detail::location one = detail::access::locate(a);
  const detail::location other = detail::access::locate(b);
  return one.base == other.base && one.offset < other.offset + other.size &&
         other.offset < one.offset + one.size;
}

std::vector<std::string> faults_after_running(const device& simulated) {
  while (sim::step(simulated)) {
  }
  return sim::faults(simulated);
}

}  // namespace weir::test
