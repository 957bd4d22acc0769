// Building and launching weir's own kernels.
#pragma once

#include <mutex>
#include <string>

#include "backends/opencl/device.hpp"
#include "backends/opencl/stream.hpp"

namespace weir::detail {

class opencl_program {
 public:
  /// Throws `weir::error` with the compiler's log.
  opencl_program(const opencl_device& owner, const std::string& source, const std::string& options);

  [[nodiscard]] cl_program handle() const { return program_.get(); }

 private:
  cl_ref<cl_program> program_;
};

/// Any thread may launch it.
class opencl_kernel {
 public:
  opencl_kernel(const opencl_program& program, const char* name);

  [[nodiscard]] std::size_t most_lanes(const opencl_device& owner) const;

  /// A `location` is passed as a buffer, which is null if it is empty, and an offset in a `ulong`.
  template <class... Arguments>
  void launch(opencl_stream& on, std::size_t groups, std::size_t lanes,
              const Arguments&... arguments) const {
    const std::lock_guard lock(mutex_);
    cl_uint index = 0;
    (pass(index, arguments), ...);
    on.launch(kernel_.get(), groups, lanes);
  }

 private:
  template <class T>
  void pass(cl_uint& index, const T& value) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some arguments are handles
    cl_check(cl().clSetKernelArg(kernel_.get(), index++, sizeof(T), &value), "clSetKernelArg");
  }

  void pass(cl_uint& index, const location& place) const;

  cl_ref<cl_kernel> kernel_;
  mutable std::mutex mutex_;  // a kernel holds its arguments
};

}  // namespace weir::detail
