// The part of HIP's binary interface that weir uses. It is declared here so that weir builds
// without ROCm, and a test holds every line to the headers of ROCm 5, 6 and 7. Handles have the
// names of CUDA's, whose code they pass through.
#pragma once

#include "backends/cuda/abi.hpp"

namespace weir::detail::hip_abi {

struct rtc_program;

// Each with HIP's name for it.
// clang-format off
#define WEIR_HIP_CONSTANTS(each) \
  each(no_device, 100, hipErrorNoDevice) \
  each(any_direction, 4, hipMemcpyDefault) \
  each(shares_managed_memory, 9, hipDeviceAttributeConcurrentManagedAccess) \
  each(integrated, 16, hipDeviceAttributeIntegrated) \
  each(threads_per_multiprocessor, 57, hipDeviceAttributeMaxThreadsPerMultiProcessor) \
  each(multiprocessors, 63, hipDeviceAttributeMultiprocessorCount) \
  each(warp_lanes, 87, hipDeviceAttributeWarpSize) \
  each(shared_bytes_per_multiprocessor, 10002, hipDeviceAttributeMaxSharedMemoryPerMultiprocessor)

// Those of CUDA's constants that reach HIP, or come from it, unchanged.
#define WEIR_HIP_SHARED_CONSTANTS(each) \
  each(success, hipSuccess) \
  each(invalid_value, hipErrorInvalidValue) \
  each(no_memory, hipErrorOutOfMemory) \
  each(invalid_device, hipErrorInvalidDevice) \
  each(invalid_context, hipErrorInvalidContext) \
  each(invalid_handle, hipErrorInvalidHandle) \
  each(not_found, hipErrorNotFound) \
  each(not_ready, hipErrorNotReady) \
  each(context_is_destroyed, hipErrorContextIsDestroyed) \
  each(not_supported, hipErrorNotSupported) \
  each(first_capture_error, hipErrorStreamCaptureUnsupported) \
  each(last_capture_error, hipErrorStreamCaptureWrongThread) \
  each(capture_implicit, hipErrorStreamCaptureImplicit) \
  each(local_bytes, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) \
  each(device_pointer, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER) \
  each(host_pointer, HIP_POINTER_ATTRIBUTE_HOST_POINTER) \
  each(host_portable, hipHostMallocPortable) \
  each(host_mapped, hipHostMallocMapped) \
  each(register_portable, hipHostRegisterPortable) \
  each(register_mapped, hipHostRegisterMapped) \
  each(attach_global, hipMemAttachGlobal) \
  each(non_blocking, hipStreamNonBlocking) \
  each(no_timing, hipEventDisableTiming) \
  each(not_capturing, hipStreamCaptureStatusNone) \
  each(capture_is_active, hipStreamCaptureStatusActive) \
  each(until_reached, hipStreamWaitValueGte) \
  each(relaxed_capture, hipStreamCaptureModeRelaxed)

// Each function, its result and its parameters.
#define WEIR_HIP_FUNCTIONS(each) \
  each(hipInit, int, (unsigned)) \
  each(hipRuntimeGetVersion, int, (int*)) \
  each(hipGetErrorName, const char*, (int)) \
  each(hipGetLastError, int, ()) \
  each(hipPeekAtLastError, int, ()) \
  each(hipGetDeviceCount, int, (int*)) \
  each(hipDeviceGet, int, (int*, int)) \
  each(hipDeviceGetName, int, (char*, int, int)) \
  each(hipDeviceGetPCIBusId, int, (char*, int, int)) \
  each(hipDeviceTotalMem, int, (std::size_t*, int)) \
  each(hipDeviceGetAttribute, int, (int*, int, int)) \
  each(hipGetDevice, int, (int*)) \
  each(hipSetDevice, int, (int)) \
  each(hipDeviceSynchronize, int, ()) \
  each(hipThreadExchangeStreamCaptureMode, int, (int*)) \
  each(hipMemGetInfo, int, (std::size_t*, std::size_t*)) \
  each(hipMalloc, int, (void**, std::size_t)) \
  each(hipMallocManaged, int, (void**, std::size_t, unsigned)) \
  each(hipFree, int, (void*)) \
  each(hipHostMalloc, int, (void**, std::size_t, unsigned)) \
  each(hipHostGetDevicePointer, int, (void**, void*, unsigned)) \
  each(hipHostRegister, int, (void*, std::size_t, unsigned)) \
  each(hipHostUnregister, int, (void*)) \
  each(hipHostFree, int, (void*)) \
  each(hipPointerGetAttribute, int, (void*, int, void*)) \
  each(hipMemcpyAsync, int, (void*, const void*, std::size_t, int, cu::stream)) \
  each(hipMemcpyPeerAsync, int, (void*, int, const void*, int, std::size_t, cu::stream)) \
  each(hipMemsetD8Async, int, (void*, unsigned char, std::size_t, cu::stream)) \
  each(hipStreamCreateWithFlags, int, (cu::stream*, unsigned)) \
  each(hipStreamDestroy, int, (cu::stream)) \
  each(hipStreamQuery, int, (cu::stream)) \
  each(hipStreamSynchronize, int, (cu::stream)) \
  each(hipGetStreamDeviceId, int, (cu::stream)) \
  each(hipStreamIsCapturing, int, (cu::stream, int*)) \
  each(hipStreamGetCaptureInfo_v2, int, (cu::stream, int*, unsigned long long*, CUgraph_st**, \
                                         CUgraphNode_st* const**, std::size_t*)) \
  each(hipStreamWaitValue32, int, (cu::stream, void*, std::uint32_t, unsigned, std::uint32_t)) \
  each(hipStreamWaitEvent, int, (cu::stream, cu::event, unsigned)) \
  each(hipEventCreateWithFlags, int, (cu::event*, unsigned)) \
  each(hipEventDestroy, int, (cu::event)) \
  each(hipEventRecord, int, (cu::event, cu::stream)) \
  each(hipEventQuery, int, (cu::event)) \
  each(hipEventSynchronize, int, (cu::event)) \
  each(hipModuleLoadData, int, (cu::image*, const void*)) \
  each(hipModuleUnload, int, (cu::image)) \
  each(hipModuleGetFunction, int, (cu::function*, cu::image, const char*)) \
  each(hipFuncGetAttribute, int, (int*, int, cu::function)) \
  each(hipModuleLaunchKernel, int, (cu::function, unsigned, unsigned, unsigned, unsigned, \
                                    unsigned, unsigned, unsigned, cu::stream, void**, void**))

// ROCm 5.2 lacks these.
#define WEIR_HIP_GRAPH_FUNCTIONS(each) \
  each(hipUserObjectCreate, int, (CUuserObject_st**, void*, void (*)(void*), unsigned, unsigned)) \
  each(hipUserObjectRelease, int, (CUuserObject_st*, unsigned)) \
  each(hipGraphRetainUserObject, int, (CUgraph_st*, CUuserObject_st*, unsigned, unsigned))
#define WEIR_HIP_GRAPH_CONSTANTS(each) \
  each(no_destructor_sync, hipUserObjectNoDestructorSync) \
  each(move_reference, hipGraphUserObjectMove)

#define WEIR_HIPRTC_FUNCTIONS(each) \
  each(hiprtcCreateProgram, int, (rtc_program**, const char*, const char*, int, const char**, \
                                  const char**)) \
  each(hiprtcCompileProgram, int, (rtc_program*, int, const char**)) \
  each(hiprtcGetProgramLogSize, int, (rtc_program*, std::size_t*)) \
  each(hiprtcGetProgramLog, int, (rtc_program*, char*)) \
  each(hiprtcGetCodeSize, int, (rtc_program*, std::size_t*)) \
  each(hiprtcGetCode, int, (rtc_program*, char*)) \
  each(hiprtcDestroyProgram, int, (rtc_program**))
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): they declare names
#define WEIR_DECLARE(name, value, theirs) inline constexpr int name = value;
WEIR_HIP_CONSTANTS(WEIR_DECLARE)
#undef WEIR_DECLARE

#define WEIR_DECLARE(name, result, parameters) result(*name) parameters = nullptr;
struct functions {
  WEIR_HIP_FUNCTIONS(WEIR_DECLARE)
  WEIR_HIP_GRAPH_FUNCTIONS(WEIR_DECLARE)
};

struct rtc_functions {
  WEIR_HIPRTC_FUNCTIONS(WEIR_DECLARE)
};
#undef WEIR_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace weir::detail::hip_abi
