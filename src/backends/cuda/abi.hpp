// The part of the CUDA driver's binary interface that weir uses. It is declared here so that weir
// builds without the toolkit, and a test holds every line to the toolkit's own headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <weir/cuda.hpp>

struct CUgraph_st;
struct CUgraphNode_st;
struct CUgreenCtx_st;
struct CUuserObject_st;

namespace weir::detail::cu {

using status = int;
using ordinal = int;
using address = unsigned long long;
using page_handle = unsigned long long;
using flags64 = unsigned long long;
using context = CUctx_st*;
using stream = CUstream_st*;
using event = CUevent_st*;
using function = CUfunc_st*;
using image = CUmod_st*;

// Each with the toolkit's name for it.
// clang-format off
#define WEIR_CUDA_CONSTANTS(each) \
  each(success, 0, CUDA_SUCCESS) \
  each(invalid_value, 1, CUDA_ERROR_INVALID_VALUE) \
  each(no_memory, 2, CUDA_ERROR_OUT_OF_MEMORY) \
  each(stub_library, 34, CUDA_ERROR_STUB_LIBRARY) \
  each(invalid_device, 101, CUDA_ERROR_INVALID_DEVICE) \
  each(invalid_context, 201, CUDA_ERROR_INVALID_CONTEXT) \
  each(invalid_handle, 400, CUDA_ERROR_INVALID_HANDLE) \
  each(not_found, 500, CUDA_ERROR_NOT_FOUND) \
  each(not_ready, 600, CUDA_ERROR_NOT_READY) \
  each(context_is_destroyed, 709, CUDA_ERROR_CONTEXT_IS_DESTROYED) \
  each(too_many_peers, 711, CUDA_ERROR_TOO_MANY_PEERS) \
  each(not_permitted, 800, CUDA_ERROR_NOT_PERMITTED) \
  each(not_supported, 801, CUDA_ERROR_NOT_SUPPORTED) \
  each(first_capture_error, 900, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) \
  each(last_capture_error, 908, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD) \
  each(capture_implicit, 906, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) \
  each(legacy_stream_symbols, 1, CU_GET_PROC_ADDRESS_LEGACY_STREAM) \
  each(multiprocessors, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) \
  each(warp_lanes, 10, CU_DEVICE_ATTRIBUTE_WARP_SIZE) \
  each(integrated, 18, CU_DEVICE_ATTRIBUTE_INTEGRATED) \
  each(threads_per_multiprocessor, 39, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) \
  each(shared_bytes_per_multiprocessor, 81, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) \
  each(shares_managed_memory, 89, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) \
  each(registers_host_memory, 99, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) \
  each(has_virtual_memory, 102, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) \
  each(exports_to_files, 103, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) \
  each(has_rdma_pages, 110, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) \
  each(exports_to_fabric, 128, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED) \
  each(file_handle, 1, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) \
  each(fabric_handle, 8, CU_MEM_HANDLE_TYPE_FABRIC) \
  each(stack_limit, 0, CU_LIMIT_STACK_SIZE) \
  each(local_bytes, 3, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES) \
  each(error_log, 5, CU_JIT_ERROR_LOG_BUFFER) \
  each(error_log_bytes, 6, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) \
  each(device_pointer, 3, CU_POINTER_ATTRIBUTE_DEVICE_POINTER) \
  each(host_pointer, 4, CU_POINTER_ATTRIBUTE_HOST_POINTER) \
  each(host_portable, 1, CU_MEMHOSTALLOC_PORTABLE) \
  each(host_mapped, 2, CU_MEMHOSTALLOC_DEVICEMAP) \
  each(register_portable, 1, CU_MEMHOSTREGISTER_PORTABLE) \
  each(register_mapped, 2, CU_MEMHOSTREGISTER_DEVICEMAP) \
  each(attach_global, 1, CU_MEM_ATTACH_GLOBAL) \
  each(resident_pages, 1, CU_MEM_ALLOCATION_TYPE_PINNED) \
  each(on_a_device, 1, CU_MEM_LOCATION_TYPE_DEVICE) \
  each(read_write, 3, CU_MEM_ACCESS_FLAGS_PROT_READWRITE) \
  each(least_granularity, 0, CU_MEM_ALLOC_GRANULARITY_MINIMUM) \
  each(non_blocking, 1, CU_STREAM_NON_BLOCKING) \
  each(no_timing, 2, CU_EVENT_DISABLE_TIMING) \
  each(not_capturing, 0, CU_STREAM_CAPTURE_STATUS_NONE) \
  each(capture_is_active, 1, CU_STREAM_CAPTURE_STATUS_ACTIVE) \
  each(no_destructor_sync, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) \
  each(move_reference, 1, CU_GRAPH_USER_OBJECT_MOVE) \
  each(until_reached, 0, CU_STREAM_WAIT_VALUE_GEQ) \
  each(relaxed_capture, 2, CU_STREAM_CAPTURE_MODE_RELAXED)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define WEIR_DECLARE(name, value, theirs) inline constexpr int name = value;
WEIR_CUDA_CONSTANTS(WEIR_DECLARE)
#undef WEIR_DECLARE

/// Drivers take addresses as integers, and kernels as pointers.
template <class Pointer = void*>
Pointer as_pointer(address bits) {
  return reinterpret_cast<Pointer>(bits);  // NOLINT(performance-no-int-to-ptr)
}

inline address as_address(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

inline stream legacy_stream() {
  return as_pointer<stream>(1);
}

inline stream per_thread_stream() {
  return as_pointer<stream>(2);
}

struct page_location {
  int type = on_a_device;
  ordinal id = 0;
};

struct page_properties {
  int type = resident_pages;
  int shareable_as = 0;
  page_location location{};
  void* windows_only = nullptr;
  unsigned char compression = 0;
  unsigned char for_rdma = 0;
  std::array<unsigned char, 6> other_flags{};
};

struct page_access {
  page_location location{};
  int flags = read_write;
};

/// `cuStreamGetCtx` from CUDA 12.5 on. For a green context's stream it gives the primary context.
using get_stream_contexts = status(stream, context*, CUgreenCtx_st**);
using get_proc_address = status(const char*, void**, int, std::uint64_t, int*);

// Each function, the CUDA version whose signature this is, and its parameters.
// clang-format off
#define WEIR_CUDA_FUNCTIONS(each) \
  each(cuInit, 2000, (unsigned)) \
  each(cuGetErrorName, 6000, (status, const char**)) \
  each(cuGetErrorString, 6000, (status, const char**)) \
  each(cuDeviceGetCount, 2000, (int*)) \
  each(cuDeviceGet, 2000, (ordinal*, int)) \
  each(cuDeviceGetName, 2000, (char*, int, ordinal)) \
  each(cuDeviceGetPCIBusId, 4010, (char*, int, ordinal)) \
  each(cuDeviceTotalMem, 3020, (std::size_t*, ordinal)) \
  each(cuDeviceGetAttribute, 2000, (int*, int, ordinal)) \
  each(cuDeviceCanAccessPeer, 4000, (int*, ordinal, ordinal)) \
  each(cuDevicePrimaryCtxRetain, 7000, (context*, ordinal)) \
  each(cuDevicePrimaryCtxRelease, 11000, (ordinal)) \
  each(cuDevicePrimaryCtxGetState, 7000, (ordinal, unsigned*, int*)) \
  each(cuCtxGetCurrent, 4000, (context*)) \
  each(cuCtxPushCurrent, 4000, (context)) \
  each(cuCtxPopCurrent, 4000, (context*)) \
  each(cuCtxGetDevice, 2000, (ordinal*)) \
  each(cuCtxGetId, 12000, (context, unsigned long long*)) \
  each(cuCtxSynchronize, 2000, ()) \
  each(cuCtxGetLimit, 3010, (std::size_t*, int)) \
  each(cuCtxSetLimit, 3010, (int, std::size_t)) \
  each(cuThreadExchangeStreamCaptureMode, 10010, (int*)) \
  each(cuMemGetInfo, 3020, (std::size_t*, std::size_t*)) \
  each(cuMemAlloc, 3020, (address*, std::size_t)) \
  each(cuMemAllocManaged, 6000, (address*, std::size_t, unsigned)) \
  each(cuMemFree, 3020, (address)) \
  each(cuMemHostAlloc, 2020, (void**, std::size_t, unsigned)) \
  each(cuMemHostGetDevicePointer, 3020, (address*, void*, unsigned)) \
  each(cuMemHostRegister, 6050, (void*, std::size_t, unsigned)) \
  each(cuMemHostUnregister, 4000, (void*)) \
  each(cuMemFreeHost, 2000, (void*)) \
  each(cuMemGetAllocationGranularity, 10020, (std::size_t*, const page_properties*, int)) \
  each(cuMemAddressReserve, 10020, (address*, std::size_t, std::size_t, address, flags64)) \
  each(cuMemAddressFree, 10020, (address, std::size_t)) \
  each(cuMemCreate, 10020, (page_handle*, std::size_t, const page_properties*, flags64)) \
  each(cuMemRelease, 10020, (page_handle)) \
  each(cuMemMap, 10020, (address, std::size_t, std::size_t, page_handle, flags64)) \
  each(cuMemUnmap, 10020, (address, std::size_t)) \
  each(cuMemSetAccess, 10020, (address, std::size_t, const page_access*, std::size_t)) \
  each(cuMemExportToShareableHandle, 10020, (void*, page_handle, int, flags64)) \
  each(cuMemImportFromShareableHandle, 10020, (page_handle*, void*, int)) \
  each(cuPointerGetAttribute, 4000, (void*, int, address)) \
  each(cuMemcpyAsync, 4000, (address, address, std::size_t, stream)) \
  each(cuMemcpyPeerAsync, 4000, (address, context, address, context, std::size_t, stream)) \
  each(cuMemsetD8Async, 3020, (address, unsigned char, std::size_t, stream)) \
  each(cuStreamCreate, 2000, (stream*, unsigned)) \
  each(cuStreamDestroy, 4000, (stream)) \
  each(cuStreamQuery, 2000, (stream)) \
  each(cuStreamSynchronize, 2000, (stream)) \
  each(cuStreamGetCtx, 9020, (stream, context*)) \
  each(cuStreamGetId, 12000, (stream, unsigned long long*)) \
  each(cuStreamIsCapturing, 10000, (stream, int*)) \
  each(cuStreamGetCaptureInfo, 11030, (stream, int*, std::uint64_t*, CUgraph_st**, \
                                       CUgraphNode_st* const**, std::size_t*)) \
  each(cuUserObjectCreate, 11030, (CUuserObject_st**, void*, void (*)(void*), unsigned, unsigned)) \
  each(cuUserObjectRelease, 11030, (CUuserObject_st*, unsigned)) \
  each(cuGraphRetainUserObject, 11030, (CUgraph_st*, CUuserObject_st*, unsigned, unsigned)) \
  each(cuStreamWaitValue32, 11070, (stream, address, std::uint32_t, unsigned)) \
  each(cuStreamWaitEvent, 3020, (stream, event, unsigned)) \
  each(cuEventCreate, 2000, (event*, unsigned)) \
  each(cuEventDestroy, 4000, (event)) \
  each(cuEventRecord, 2000, (event, stream)) \
  each(cuEventQuery, 2000, (event)) \
  each(cuEventSynchronize, 2000, (event)) \
  each(cuModuleLoadDataEx, 2010, (image*, const void*, unsigned, int*, void**)) \
  each(cuModuleUnload, 2000, (image)) \
  each(cuModuleGetFunction, 2000, (function*, image, const char*)) \
  each(cuFuncGetAttribute, 2020, (int*, int, function)) \
  each(cuLaunchKernel, 4000, (function, unsigned, unsigned, unsigned, unsigned, unsigned, \
                              unsigned, unsigned, stream, void**, void**))
// clang-format on

struct functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name
#define WEIR_DECLARE(name, version, parameters) status(*name) parameters = nullptr;
  WEIR_CUDA_FUNCTIONS(WEIR_DECLARE)
#undef WEIR_DECLARE
  get_stream_contexts* cuStreamGetCtx_v2 = nullptr;  ///< Older drivers lack it.
};

}  // namespace weir::detail::cu
