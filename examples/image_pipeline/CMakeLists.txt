# A library, because weir's benchmark runs it too.
add_library(image_filters STATIC batch.cpp on_cpu.cpp passes.cpp pipeline.cpp tables.cpp)
target_link_libraries(image_filters PUBLIC weir::weir)

if(OpenCL_FOUND)
  target_sources(image_filters PRIVATE on_opencl.cpp)
  embed_files(image_filters filters_source ../portable.h filters.h filters.cl)
  target_compile_definitions(image_filters PRIVATE WITH_OPENCL)
  target_link_libraries(image_filters PRIVATE OpenCL::OpenCL)
endif()

if(CUDAToolkit_NVCC_EXECUTABLE)
  target_sources(image_filters PRIVATE on_cuda.cpp)
  embed_cuda_kernels(image_filters filters_fatbin ${CMAKE_CURRENT_SOURCE_DIR}/filters.cu)
  target_compile_definitions(image_filters PRIVATE WITH_CUDA)
endif()

add_executable(image_pipeline main.cpp)
target_link_libraries(image_pipeline PRIVATE image_filters)
