// Green contexts, as far as their streams go. Each has all the multiprocessors.

#include "standin/machine.hpp"

using namespace weir::standin;

struct CUgreenCtx_st {
  CUdevice device = 0;
  CUcontext primary = nullptr;
};

CUresult cuDeviceGetDevResource(CUdevice /*device*/, CUdevResource* resource,
                                CUdevResourceType type) {
  STANDIN_CALL(cuDeviceGetDevResource, nothing);
  *resource = {};
  resource->type = type;
  return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* made, CUdevResource* resources,
                                   unsigned /*count*/) {
  STANDIN_CALL(cuDevResourceGenerateDesc, nothing);
  *made = reinterpret_cast<CUdevResourceDesc>(resources);
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* made, CUdevResourceDesc /*resources*/, CUdevice device,
                          unsigned flags) {
  if (flags != CU_GREEN_CTX_DEFAULT_STREAM) return CUDA_ERROR_INVALID_VALUE;
  CUcontext primary = nullptr;
  const CUresult result = cuDevicePrimaryCtxRetain(&primary, device);
  if (result == CUDA_SUCCESS) *made = new CUgreenCtx_st{device, primary};
  return result;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  const CUdevice device = green->device;
  delete green;
  return cuDevicePrimaryCtxRelease(device);
}

CUresult cuGreenCtxStreamCreate(CUstream* made, CUgreenCtx green, unsigned flags,
                                int /*priority*/) {
  if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  cuCtxPushCurrent(green->primary);
  const CUresult result = cuStreamCreate(made, flags);
  cuCtxPopCurrent(nullptr);
  if (result == CUDA_SUCCESS) (*made)->green = green;
  return result;
}
