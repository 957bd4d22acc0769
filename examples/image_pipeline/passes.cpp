#include "passes.hpp"

std::unique_ptr<passes> load_passes(const weir::device& device) {
  const std::string& name = device.info().name;
#ifdef WITH_CUDA
  if (name.starts_with("cuda")) return passes_on_cuda(device);
#endif
#ifdef WITH_OPENCL
  if (name.starts_with("opencl")) return passes_on_opencl(device);
#endif
  if (name != "cpu") throw weir::error("this build has no kernels for " + name);
  return passes_on_cpu();
}
