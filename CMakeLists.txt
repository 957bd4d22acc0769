cmake_minimum_required(VERSION 3.25)
project(weir VERSION 0.1.0 DESCRIPTION "Working memory for GPU programs" LANGUAGES CXX)

option(WEIR_BUILD_CLI "Build the weir command, with the trace readers and the sector builder" ${PROJECT_IS_TOP_LEVEL})
option(WEIR_BUILD_TESTS "Build the tests; needs WEIR_BUILD_CLI" OFF)
option(WEIR_BUILD_BENCH "Build the benchmarks; needs WEIR_BUILD_CLI" OFF)
option(WEIR_WERROR "Treat warnings in the source as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)

# Intel's compiler would otherwise assume that there are no NaNs, and regroup sums.
add_compile_options($<$<CXX_COMPILER_ID:IntelLLVM>:-fp-model=precise>)

include(GNUInstallDirs)
include(cmake/sycl.cmake)
include(cmake/weir-kernels.cmake)
find_package(CUDAToolkit 12 QUIET)

# For the product's own targets: its private headers and its warnings.
function(weir_source_target target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion $<$<BOOL:${WEIR_WERROR}>:-Werror>)
endfunction()

add_subdirectory(src)
if(WEIR_BUILD_CLI)
  add_subdirectory(src/trace)
  add_subdirectory(src/sector)
  add_subdirectory(cli)
endif()
if(WEIR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(WEIR_BUILD_BENCH)
  add_subdirectory(bench)
endif()
include(cmake/install.cmake)
