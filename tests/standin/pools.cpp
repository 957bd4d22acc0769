// Just enough of cudaMallocAsync to try out the benchmark. Nothing is cached.

#include "standin/machine.hpp"

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* /*properties*/) {
  *pool = nullptr;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*attribute*/,
                               void* /*value*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool /*pool*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t bytes, CUmemoryPool /*pool*/,
                                 CUstream /*stream*/) {
  return cuMemAlloc(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const CUresult result = cuStreamSynchronize(stream);
  return result != CUDA_SUCCESS ? result : cuMemFree(address);
}
