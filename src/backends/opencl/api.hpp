// The OpenCL 1.2 functions that weir uses, found at run time so that no program needs a driver to
// start.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include "device/backend_kind.hpp"
#include "os/process_exit.hpp"

// clang-format off
#define WEIR_OPENCL_FUNCTIONS(each) \
  each(clGetPlatformIDs) \
  each(clGetPlatformInfo) \
  each(clGetDeviceIDs) \
  each(clGetDeviceInfo) \
  each(clRetainDevice) \
  each(clReleaseDevice) \
  each(clCreateContext) \
  each(clGetContextInfo) \
  each(clRetainContext) \
  each(clReleaseContext) \
  each(clCreateCommandQueue) \
  each(clGetCommandQueueInfo) \
  each(clRetainCommandQueue) \
  each(clReleaseCommandQueue) \
  each(clCreateBuffer) \
  each(clCreateSubBuffer) \
  each(clGetMemObjectInfo) \
  each(clRetainMemObject) \
  each(clReleaseMemObject) \
  each(clSetMemObjectDestructorCallback) \
  each(clEnqueueReadBuffer) \
  each(clEnqueueWriteBuffer) \
  each(clEnqueueCopyBuffer) \
  each(clEnqueueFillBuffer) \
  each(clEnqueueMapBuffer) \
  each(clEnqueueUnmapMemObject) \
  each(clEnqueueMarkerWithWaitList) \
  each(clEnqueueBarrierWithWaitList) \
  each(clCreateProgramWithSource) \
  each(clBuildProgram) \
  each(clGetProgramBuildInfo) \
  each(clReleaseProgram) \
  each(clCreateKernel) \
  each(clReleaseKernel) \
  each(clSetKernelArg) \
  each(clEnqueueNDRangeKernel) \
  each(clGetKernelWorkGroupInfo) \
  each(clFlush) \
  each(clGetEventInfo) \
  each(clWaitForEvents) \
  each(clReleaseEvent)
// clang-format on

namespace weir::detail {

struct opencl_api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define WEIR_DECLARE(name) decltype(&::name) name = nullptr;
  WEIR_OPENCL_FUNCTIONS(WEIR_DECLARE)
#undef WEIR_DECLARE
};

/// Throws `weir::error` with the reason if there is no OpenCL library. Only tests change it.
opencl_api& cl();

/// Throws `weir::error` naming the call and the code, unless that is `CL_SUCCESS`.
void cl_check(cl_int status, const char* call);
[[nodiscard]] bool cl_is_out_of_memory(cl_int status);

template <class Handle>
using cl_ref = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Takes over one reference to an OpenCL object.
template <class Handle>
cl_ref<Handle> cl_own(Handle handle, cl_int(CL_API_CALL* release)(Handle)) {
  return {handle, [release](Handle owned) {
            if (driver_is_gone(backend_kind::opencl))
              return keep_until_exit({std::shared_ptr<void>(), owned});
            release(owned);
          }};
}

/// Adds a reference of its own.
template <class Handle>
cl_ref<Handle> cl_retained(Handle handle, cl_int(CL_API_CALL* retain)(Handle),
                           cl_int(CL_API_CALL* release)(Handle)) {
  cl_check(retain(handle), "retaining an object");
  return cl_own(handle, release);
}

/// Reads a property through one of the `clGet…Info` functions.
template <class Value, class Query, class Handle>
Value cl_info(Query query, Handle handle, cl_uint property) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some properties are handles
  cl_check(query(handle, property, sizeof(Value), &value, nullptr), "a query of an object");
  return value;
}

/// As `cl_info`, for a property that is a list or a text.
template <class Container, class Query, class Handle>
Container cl_info_list(Query query, Handle handle, cl_uint property) {
  std::size_t bytes = 0;
  cl_check(query(handle, property, bytes, nullptr, &bytes), "a query of an object");
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some properties are handles
  Container values(bytes / sizeof(typename Container::value_type), {});
  cl_check(query(handle, property, bytes, values.data(), nullptr), "a query of an object");
  return values;
}

template <class Query, class Handle>
std::string cl_info_text(Query query, Handle handle, cl_uint property) {
  const auto text = cl_info_list<std::string>(query, handle, property);
  return text.substr(0, text.find('\0'));
}

}  // namespace weir::detail
