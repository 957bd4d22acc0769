# A project of its own, which uses weir as any other program would.
cmake_minimum_required(VERSION 3.21)
project(weir_examples LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(weir REQUIRED)
# Each adds a back end to the examples that have kernels.
find_package(OpenCL)
find_package(CUDAToolkit QUIET)
include(back_ends.cmake)

add_executable(two_streams two_streams.cpp)
target_link_libraries(two_streams PRIVATE weir::pool)

if(TARGET CUDA::cuda_driver)
  add_executable(model_server model_server.cpp)
  target_link_libraries(model_server PRIVATE weir::weir CUDA::cuda_driver)
endif()

add_subdirectory(adapters)
add_subdirectory(clusters)
add_subdirectory(image_pipeline)
add_subdirectory(neighbour_list)
add_subdirectory(renderer)
