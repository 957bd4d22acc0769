add_library(weir_scan OBJECT
  builtin.cpp
  cpu/chunks.cpp
  cpu/engine.cpp
  cpu/vectors.cpp
  cuda/engine.cpp
  engine.cpp
  metal/engine.cpp
  opencl/engine.cpp
  runs.cpp
  sim/engine.cpp)
weir_algorithm_target(weir_scan)

set(runs ${PROJECT_SOURCE_DIR}/include/weir/detail/scan_runs.h)
weir_embed_files(weir_scan weir_scan_opencl_source
  opencl/dialect.cl ${runs} opencl/vectors.cl opencl/kernels.cl)
weir_embed_files(weir_scan weir_scan_metal_source metal/dialect.metal ${runs} metal/kernel.metal)

if(WEIR_SYCL)
  weir_add_sycl_sources(weir_scan sycl/engine.cpp)
else()
  target_sources(weir_scan PRIVATE sycl/absent.cpp)
endif()
