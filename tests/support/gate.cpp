#include "support/gate.hpp"

#include <CL/cl.h>

#include <chrono>
#include <future>
#include <thread>

#include <gtest/gtest.h>

#include <weir/metal.hpp>
#include <weir/opencl.hpp>
#include <weir/weir.hpp>

#include "backends/cuda/device.hpp"
#include "backends/cuda/native.hpp"
#include "backends/metal/abi.hpp"
#include "device/access.hpp"
#include "os/compiler.hpp"
#include "support/drivers.hpp"
#include "support/sycl.hpp"

namespace weir::test {
namespace {

namespace cu = detail::cu;

/// The stream waits for a word in mapped memory. A real driver may block where the stand-in does
/// not, so this gives way in the end and fails the test, which then does not hang.
class cuda_gate {
 public:
  cuda_gate(const device& owner, const stream& held)
      : word_(
            pool(owner, {.budget = 256, .kind = memory::mapped}).allocate(4, owner.make_stream())) {
    set(0);
    const detail::backend_kind backend = detail::backend_of(owner);
    const detail::in_context scope(detail::cuda_device_of(owner, backend).context());
    EXPECT_EQ(scope.api().cuStreamWaitValue32(cu::native(backend, held),
                                              cu::as_address(cu::pointer(backend, word_)), 1,
                                              cu::until_reached),
              cu::success);
    passed_ = held.record();
    keeper_ = std::thread([this, opened = opened_.get_future()] {
      EXPECT_EQ(opened.wait_for(std::chrono::seconds(30)), std::future_status::ready)
          << "the host is blocked behind a held stream";
      set(1);
    });
  }

  ~cuda_gate() { passed_.synchronize(); }

  void open() {
    opened_.set_value();
    keeper_.join();
  }

 private:
  void set(std::uint32_t value) const {
    detail::store_shared(*static_cast<std::uint32_t*>(span(word_).host_pointer()), value);
  }

  buffer word_;
  event passed_;
  std::promise<void> opened_;
  std::thread keeper_;
};

}  // namespace

gate::gate(const device& owner, const stream& held) {
  const std::string& name = owner.info().name;
  if (name == "cpu") {
    const auto promise = std::make_shared<std::promise<void>>();
    cpu::launch(held, [opened = promise->get_future()] { opened.wait(); });
    open_ = [promise] { promise->set_value(); };
  } else if (name.starts_with("cuda") || name.starts_with("hip")) {
    const auto waiting = std::make_shared<cuda_gate>(owner, held);
    kept_ = waiting;
    open_ = [waiting] { waiting->open(); };
  } else if (name.starts_with("metal")) {
    namespace mtl = detail::mtl;
    const auto opened = detail::objc::own(mtl::new_shared_event(metal::native(owner)));
    metal::encode(held, [&](void* commands) { mtl::encode_wait(commands, opened.get(), 1); });
    open_ = [opened] { mtl::set_signaled_value(opened.get(), 1); };
  } else if (name.starts_with("opencl")) {
    cl_event opened = OPENCL(clCreateUserEvent)(opencl::context(owner), nullptr);
    EXPECT_EQ(OPENCL(clEnqueueBarrierWithWaitList)(opencl::native(held), 1, &opened, nullptr),
              CL_SUCCESS);
    open_ = [opened] {
      OPENCL(clSetUserEventStatus)(opened, CL_COMPLETE);
      OPENCL(clReleaseEvent)(opened);
    };
  }
#ifdef WEIR_TESTS_SYCL
  if (name.starts_with("sycl")) open_ = hold_sycl_stream(held);
#endif
}

void gate::open() {
  if (open_) std::exchange(open_, nullptr)();
}

std::jthread open_soon(gate& held) {
  return std::jthread([&held] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    held.open();
  });
}

event through_a_native_event(const device& owner, const event& point) {
  const std::string& name = owner.info().name;
  event adopted;
  if (name == "cpu") adopted = cpu::adopt_event(cpu::native(point));
  if (name.starts_with("cuda") || name.starts_with("hip")) {
    const detail::backend_kind backend = detail::backend_of(owner);
    const detail::in_context scope(detail::cuda_device_of(owner, backend).context());
    cu::event native = nullptr;
    scope.api().cuEventCreate(&native, cu::no_timing);
    cu::record(backend, owner, native, point);
    adopted = cu::adopt_event(backend, owner, native);
    scope.api().cuEventDestroy(native);
  }
  if (name.starts_with("metal")) {
    const auto native = detail::objc::own(detail::mtl::new_shared_event(metal::native(owner)));
    metal::signal(owner, native.get(), 3, point);
    adopted = metal::adopt_event(owner, native.get(), 3);
  }
  if (name.starts_with("opencl")) {
    cl_event native = opencl::make_native(owner, point);
    adopted = opencl::adopt_event(owner, native);
    OPENCL(clReleaseEvent)(native);
  }
#ifdef WEIR_TESTS_SYCL
  if (name.starts_with("sycl")) adopted = through_a_sycl_event(owner, point);
#endif
  return adopted;
}

}  // namespace weir::test
