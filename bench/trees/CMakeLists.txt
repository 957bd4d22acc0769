# The probe over release 0.1, whose sources are in WEIR_SOURCES.
cmake_minimum_required(VERSION 3.25)
project(weir_probe LANGUAGES CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit ON)
set(WEIR_BUILD_CLI ON)
add_subdirectory(${WEIR_SOURCES} weir EXCLUDE_FROM_ALL)

include(probe.cmake)
add_probe(${WEIR_SOURCES})
target_compile_definitions(weir_probe PRIVATE WEIR_IS_RELEASE_0_1)
