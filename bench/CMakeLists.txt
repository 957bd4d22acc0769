find_path(WEIR_VMA_INCLUDE_DIR vma/vk_mem_alloc.h REQUIRED)
find_package(OpenCL REQUIRED)
find_package(CUDAToolkit 13 QUIET)
include(${PROJECT_SOURCE_DIR}/examples/cmake/kernels.cmake)
add_subdirectory(../examples/image_pipeline image_pipeline)

add_executable(weir_bench
  footprint.cpp
  main.cpp
  opencl.cpp
  pipeline.cpp
  reading.cpp
  scoreboard.cpp
  scratch.cpp
  speed.cpp
  spill.cpp
  threads.cpp
  vma.cpp
  workloads.cpp
  ../tests/support/heap_count.cpp)
target_compile_definitions(weir_bench PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_include_directories(weir_bench SYSTEM PRIVATE ${WEIR_VMA_INCLUDE_DIR})
target_link_libraries(weir_bench PRIVATE image_filters weir_trace OpenCL::OpenCL)

set(WEIR_RMM_DIR "" CACHE PATH "Where pip has put librmm-cu13 and rapids-logger")
if(NOT CUDAToolkit_FOUND OR NOT EXISTS ${WEIR_RMM_DIR}/librmm)
  target_sources(weir_bench PRIVATE cuda/missing.cpp)
  return()
endif()

target_sources(weir_bench PRIVATE cuda/rivals.cpp cuda/rmm.cpp cuda/section.cpp)
embed_cuda_kernels(weir_bench bench_kernels ${PROJECT_SOURCE_DIR}/tests/cuda/kernels.cu)
# RMM brings its own, newer CCCL, which must come before the toolkit's.
target_include_directories(weir_bench SYSTEM PRIVATE
  ${WEIR_RMM_DIR}/librmm/include/rapids ${WEIR_RMM_DIR}/librmm/include
  ${WEIR_RMM_DIR}/rapids_logger/include ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(weir_bench PRIVATE
  ${WEIR_RMM_DIR}/librmm/lib64/librmm.so
  ${WEIR_RMM_DIR}/rapids_logger/lib64/librapids_logger.so
  CUDA::cudart_static)
set_source_files_properties(cuda/rmm.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# So that RMM finds its logger.
target_link_options(weir_bench PRIVATE -Wl,--disable-new-dtags)
