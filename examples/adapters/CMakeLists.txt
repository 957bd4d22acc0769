# One small program for each way of bringing weir into existing code.

enable_language(C)
add_executable(from_c from_c.c)
set_target_properties(from_c PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(from_c PRIVATE weir::c)
if(weir_HAS_SYCL)
  set_target_properties(from_c PROPERTIES LINKER_LANGUAGE CXX)
endif()

find_package(weir QUIET COMPONENTS sector)
if(TARGET weir::sector AND NOT weir_HAS_SYCL)
  add_executable(seal_from_c seal_from_c.c)
  target_link_libraries(seal_from_c PRIVATE weir::sector)
endif()

add_executable(containers containers.cpp)
target_link_libraries(containers PRIVATE weir::pool)

if(weir_HAS_SYCL)
  add_executable(scan_sycl scan_sycl.cpp)
  set_target_properties(scan_sycl PROPERTIES CXX_STANDARD 17)
  target_compile_options(scan_sycl PRIVATE -fsycl)
  target_link_libraries(scan_sycl PRIVATE weir::c)
endif()

if(CUDAToolkit_NVCC_EXECUTABLE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(folders $<TARGET_PROPERTY:weir::pool,INTERFACE_INCLUDE_DIRECTORIES>)
  add_custom_command(OUTPUT with_thrust.o DEPENDS with_thrust.cu COMMAND_EXPAND_LISTS VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c -std=c++20 -arch=${WEIR_CUDA_ARCH}
            -Werror=all-warnings "-I$<JOIN:${folders},;-I>" -o with_thrust.o
            ${CMAKE_CURRENT_SOURCE_DIR}/with_thrust.cu)
  add_executable(with_thrust ${CMAKE_CURRENT_BINARY_DIR}/with_thrust.o)
  set_target_properties(with_thrust PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(with_thrust PRIVATE weir::pool CUDA::cudart_static)
endif()

# RMM_ROOT is a folder that `pip install --target` has put librmm in.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 15)
  message(STATUS "with_rmm is skipped: Clang 14 cannot parse RMM's headers")
elseif(CUDAToolkit_FOUND AND NOT weir_HAS_SYCL AND EXISTS ${RMM_ROOT}/librmm)
  add_executable(with_rmm with_rmm.cpp)
  target_include_directories(with_rmm SYSTEM PRIVATE
    ${RMM_ROOT}/librmm/include/rapids ${RMM_ROOT}/librmm/include ${RMM_ROOT}/rapids_logger/include)
  target_link_libraries(with_rmm PRIVATE weir::pool CUDA::cudart_static
    ${RMM_ROOT}/librmm/lib64/librmm.so ${RMM_ROOT}/rapids_logger/lib64/librapids_logger.so)
  target_link_options(with_rmm PRIVATE -Wl,--disable-new-dtags)
endif()
