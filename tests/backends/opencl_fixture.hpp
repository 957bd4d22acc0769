#pragma once

#include <CL/cl.h>

#include <optional>

#include <weir/opencl.hpp>

#include "support/fixtures.hpp"

namespace weir::test {

/// Has a context of the program's own, adopted.
struct opencl_backend : testing::Test {
  void SetUp() override {
    try {
      id = opencl::native(open("opencl"));
    } catch (const error& missing) {
      GTEST_SKIP() << missing.what();
    }
    context = clCreateContext(nullptr, 1, &id, nullptr, nullptr, nullptr);
    gpu = opencl::adopt_context(context, id);
    clReleaseContext(context);
  }

  /// Gives up the program's reference, which weir must not need.
  [[nodiscard]] stream adopt(cl_command_queue queue) const {
    const stream adopted = opencl::adopt_stream(*gpu, queue);
    clReleaseCommandQueue(queue);
    return adopted;
  }

  static void native_fill(const stream& on, span to, std::uint8_t value) {
    const opencl::native_span native = opencl::native(to);
    ASSERT_EQ(clEnqueueFillBuffer(opencl::native(on), native.buffer, &value, 1, native.offset_bytes,
                                  to.size(), 0, nullptr, nullptr),
              CL_SUCCESS);
  }

  cl_device_id id = nullptr;
  cl_context context = nullptr;
  std::optional<device> gpu;
};

}  // namespace weir::test
