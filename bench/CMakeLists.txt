find_path(WEIR_VMA_INCLUDE_DIR vma/vk_mem_alloc.h REQUIRED)
find_package(OpenCL REQUIRED)

add_executable(weir_bench
  footprint.cpp
  main.cpp
  opencl.cpp
  reading.cpp
  scoreboard.cpp
  speed.cpp
  threads.cpp
  vma.cpp
  workloads.cpp)
target_compile_definitions(weir_bench PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_include_directories(weir_bench SYSTEM PRIVATE ${WEIR_VMA_INCLUDE_DIR})
target_link_libraries(weir_bench PRIVATE weir_trace OpenCL::OpenCL)
