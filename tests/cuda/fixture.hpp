// These tests run on whichever CUDA driver is found: the stand-in, or a real one.
#pragma once

#include <cuda.h>

#include <optional>

#include <weir/cuda.hpp>

#include "backends/cuda/api.hpp"
#include "support/drivers.hpp"
#include "support/fixtures.hpp"
#include "support/shared_contexts.hpp"

// The toolkit's header turns each name into that of its current version.
#define WEIR_SPELLED(name) #name
#define DRIVER(name) weir::test::driver_function<decltype(name)>("libcuda.so.1", WEIR_SPELLED(name))
#define MUST(name, ...) EXPECT_EQ(DRIVER(name)(__VA_ARGS__), CUDA_SUCCESS)

extern const void* const test_kernels;

namespace weir::test {

/// No context is current, unless the test makes one so.
class cuda_backend : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // a driver does not survive a fork
    try {
      opened_ = open("cuda");
    } catch (const error& missing) {
      GTEST_SKIP() << missing.what();
    }
    share_context(gpu());
  }

  void TearDown() override {
    close_the_gpu();
    if (stand_in() == nullptr) return;
    EXPECT_FALSE(stand_in()->cancel_failure());
    expect_no_other_context();
  }

  void close_the_gpu() { opened_.reset(); }

  /// For a test that needs what a context starts with, such as its stack limit. Call it first.
  void use_a_new_context() {
    close_the_gpu();
    end_shared_contexts();
    opened_ = open("cuda");
  }

  [[nodiscard]] const device& gpu() const { return *opened_; }
  [[nodiscard]] detail::in_context current() const {
    return detail::in_context(cuda::context(gpu()));
  }

  [[nodiscard]] CUstream create_stream(unsigned flags = CU_STREAM_NON_BLOCKING) const {
    const auto scope = current();
    CUstream made = nullptr;
    MUST(cuStreamCreate, &made, flags);
    return made;
  }

  void destroy_stream(CUstream handle) const {
    const auto scope = current();
    MUST(cuStreamDestroy, handle);
  }

 private:
  std::optional<device> opened_;
};

/// For tests that count the driver's calls, make them fail, or need a device of a known size.
class cuda_stand_in : public cuda_backend {
 protected:
  void SetUp() override {
    if (stand_in() == nullptr) GTEST_SKIP() << "this test needs the stand-in driver";
    end_shared_contexts();
    cuda_backend::SetUp();
  }
};

/// What `record` enqueues, captured in the strictest mode by default. Needs the context to be
/// current.
class captured_graph {
 public:
  template <class Record>
  captured_graph(CUstream handle, Record record,
                 CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL)
      : handle_(handle) {
    MUST(cuStreamBeginCapture, handle, mode);
    record();
    MUST(cuStreamEndCapture, handle, &graph_);
    MUST(cuGraphInstantiate, &executable_, graph_, 0);
  }
  captured_graph(const captured_graph&) = delete;
  captured_graph& operator=(const captured_graph&) = delete;

  ~captured_graph() {
    MUST(cuGraphExecDestroy, executable_);
    MUST(cuGraphDestroy, graph_);
  }

  void launch() const { MUST(cuGraphLaunch, executable_, handle_); }

  /// Waits for it.
  void replay() const {
    launch();
    MUST(cuStreamSynchronize, handle_);
  }

 private:
  CUstream handle_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
};

inline CUdeviceptr device_address(span memory) {
  return detail::cu::as_address(cuda::pointer(memory));
}

}  // namespace weir::test
