find_package(GTest REQUIRED)
find_package(hwy REQUIRED)
include(GoogleTest)

set(WEIR_TRACES ${PROJECT_SOURCE_DIR}/../shared/traces CACHE PATH
    "Real traces with an INDEX.csv; their tests are skipped if it is missing")

set(WEIR_POSEIDON_DATA ${PROJECT_SOURCE_DIR}/../shared/poseidon CACHE PATH
    "vectors.json and a real sector; their tests are skipped if it is missing")

set(WEIR_PYTORCH_PYTHON "" CACHE FILEPATH "A Python with PyTorch; it turns on the tests of the package")
option(WEIR_TEST_ALGORITHMS "Test the scans, Poseidon and the trees too" ON)

# The library under test is optimised. The tests themselves only need to compile quickly.
add_compile_options(-O0 -Wall -Wextra)
# These checks of every pointer would double that time, and AddressSanitizer makes up for them.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=.*undefined")
  add_compile_options(-fno-sanitize=alignment,nonnull-attribute,null,pointer-overflow,vptr)
endif()
# Most of that time, and of clang-tidy's, goes to GoogleTest's headers. So files share a unit, and
# their private names must differ.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
configure_file(.clang-tidy .clang-tidy COPYONLY)

function(add_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

# Sets `variable` to a program that runs the target, also where that is built for another machine.
function(runnable variable target)
  set(program $<TARGET_FILE:${target}>)
  if(CMAKE_CROSSCOMPILING)
    list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
    file(GENERATE OUTPUT run_${target} CONTENT "#!/bin/sh\nexec ${emulator} ${program} \"$@\"\n"
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/run_${target})
  endif()
  set(${variable} ${program} PARENT_SCOPE)
endfunction()
runnable(command weir_cli)

add_library(weir_test_support STATIC
  support/fixtures.cpp support/gate.cpp support/metal.cpp support/scene.cpp memory/graph_steps.cpp
  memory/program.cpp memory/scratch_steps.cpp support/shared_contexts.cpp)
target_include_directories(weir_test_support PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_include_directories(weir_test_support SYSTEM PRIVATE ${WEIR_OPENCL_INCLUDE_DIR})
target_compile_definitions(weir_test_support PUBLIC
  CL_TARGET_OPENCL_VERSION=120 $<$<BOOL:${CMAKE_CROSSCOMPILING}>:WEIR_TESTS_EMULATED>)
target_link_libraries(weir_test_support PUBLIC weir GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
set_source_files_properties(memory/program.cpp PROPERTIES COMPILE_OPTIONS -O1)

set(metal_standin ${PROJECT_BINARY_DIR}/standin/libweir_metal_standin.so)
set_source_files_properties(support/metal.cpp PROPERTIES
  COMPILE_DEFINITIONS WEIR_METAL_STANDIN="${metal_standin}")
if(NOT APPLE AND NOT WIN32)
  add_subdirectory(metal/standin)
  add_dependencies(weir_test_support weir_metal_standin)
endif()

# What must also pass on real GPUs. It needs only the C++ runtime and Highway, so it can be copied.
add_executable(weir_device_tests
  conformance/checked_test.cpp
  conformance/endings_test.cpp
  conformance/limits_test.cpp
  conformance/residency_test.cpp
  conformance/reuse_test.cpp
  conformance/scratch_test.cpp
  conformance/sleep_test.cpp
  conformance/spill_test.cpp
  conformance/stall_test.cpp
  conformance/streams_test.cpp
  conformance/suite.cpp
  interop/c_test.cpp
  interop/memory_resource_test.cpp)
if(WEIR_TEST_ALGORITHMS)
  target_sources(weir_device_tests PRIVATE
    conformance/scan_test.cpp scan/fixture.cpp scan/host_test.cpp scan/next_steps_test.cpp
    scan/results_test.cpp)
endif()
target_link_libraries(weir_device_tests PRIVATE weir_test_support hwy::hwy)
if(NOT WIN32)
  target_sources(weir_device_tests PRIVATE conformance/sharing_test.cpp metal/metal_test.cpp)
endif()
set_source_files_properties(scan/fixture.cpp PROPERTIES COMPILE_OPTIONS -O1)

if(WEIR_SYCL)
  target_compile_definitions(weir_test_support PUBLIC WEIR_TESTS_SYCL)
  weir_add_sycl_sources(weir_test_support sycl/support.cpp)
  weir_add_sycl_sources(weir_device_tests sycl/sycl_test.cpp)
endif()

find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  add_subdirectory(standin)
  add_subdirectory(kit EXCLUDE_FROM_ALL)
  set(driver_path LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/standin)
  target_sources(weir_device_tests PRIVATE
    cuda/abi_test.cpp
    cuda/capture_test.cpp
    cuda/kernels_test.cpp
    cuda/libraries_test.cpp
    cuda/machines_test.cpp
    cuda/memory_test.cpp
    cuda/pages_test.cpp
    cuda/pointers_test.cpp
    cuda/server_test.cpp
    cuda/standin_test.cpp
    cuda/streams_test.cpp)
  set_source_files_properties(cuda/libraries_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(weir_device_tests SYSTEM PRIVATE
    ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../include/cccl)
  target_compile_definitions(weir_device_tests PRIVATE WEIR_TESTS_CUDA)
  # The stand-in reads stack frames from the PTX.
  weir_embed_cuda_kernels(weir_device_tests test_kernels cuda/kernels.cu -Xfatbin=-compress=false)
  if(WEIR_TEST_ALGORITHMS)
    target_sources(weir_device_tests PRIVATE cuda/scan_test.cpp)
    set(WEIR_CUDA_ARCH compute_75) # the driver can compile these, which saves time here
    weir_embed_cuda_kernels(weir_device_tests own_scan_kernels scan/own_kernels.cu)
  endif()
else()
  set(driver_path LD_LIBRARY_PATH=reset:)
  add_skipped_test(cuda.all "CUDA 13's toolkit is missing")
endif()

# Last, since the test of CUDA's interface must see the toolkit's header before weir's.
target_sources(weir_device_tests PRIVATE hip/hip_test.cpp)

if(WIN32)
  add_subdirectory(windows)
  return()
endif()

# The other tests need Linux.
if(APPLE)
  target_compile_options(weir_test_support PUBLIC -fexperimental-library) # for std::jthread
  gtest_discover_tests(weir_device_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60)
  return()
endif()

find_package(OpenCL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Boost REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(ZLIB REQUIRED)

add_library(weir_property OBJECT memory/property_test.cpp)
target_link_libraries(weir_property PUBLIC weir_test_support rapidcheck)

add_library(weir_jobs STATIC memory/jobs.cpp)
target_include_directories(weir_jobs PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weir_jobs PUBLIC weir_trace)
target_compile_options(weir_jobs PRIVATE -O1)

add_executable(weir_tests
  backends/cpu_test.cpp
  backends/opencl_adoption_test.cpp
  backends/opencl_test.cpp
  backends/registry_test.cpp
  backends/sim_test.cpp
  blocks/offset_allocator_test.cpp
  cli/cli_test.cpp
  conformance/suite.cpp
  device/fenced_stream_test.cpp
  device/stacks_test.cpp
  memory/card_test.cpp
  memory/footprint_test.cpp
  memory/fork_test.cpp
  memory/frame_arena_test.cpp
  memory/graph_test.cpp
  memory/kernel_manager_test.cpp
  memory/lock_test.cpp
  memory/policy_test.cpp
  memory/recording_test.cpp
  memory/residency_test.cpp
  memory/scratchpad_test.cpp
  memory/sleep_test.cpp
  memory/spill_test.cpp
  memory/stitching_test.cpp
  os/host_memory_test.cpp
  support/files.cpp
  trace/csv_test.cpp
  trace/file_test.cpp
  trace/kineto_test.cpp
  trace/real_traces_test.cpp
  trace/replay_test.cpp
  trace/snapshot_test.cpp)
target_link_libraries(weir_tests PRIVATE
  weir_jobs weir_property weir_trace nlohmann_json::nlohmann_json OpenCL::OpenCL ZLIB::ZLIB)
runnable(exit_program weir_exit_program)
target_compile_definitions(weir_tests PRIVATE
  WEIR_TRACES="${WEIR_TRACES}"
  WEIR_CUDA_STUB="${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so"
  WEIR_SAMPLES="${PROJECT_SOURCE_DIR}/samples"
  WEIR_COMMAND="${command}"
  WEIR_EXIT_PROGRAM="${exit_program}")
add_dependencies(weir_tests weir_cli weir_exit_program)

add_executable(weir_poseidon_tests
  poseidon/arithmetic_test.cpp
  poseidon/blocks_test.cpp
  poseidon/c_test.cpp
  poseidon/cache_states_test.cpp
  poseidon/command_test.cpp
  poseidon/disk.cpp
  poseidon/fixture.cpp
  poseidon/hash_test.cpp
  poseidon/recovery_test.cpp
  poseidon/refusal_test.cpp
  poseidon/sector_test.cpp
  support/files.cpp)
target_link_libraries(weir_poseidon_tests PRIVATE weir_test_support weir_sector weir_trace
  Boost::headers hwy::hwy nlohmann_json::nlohmann_json OpenSSL::Crypto ZLIB::ZLIB)
target_compile_definitions(weir_poseidon_tests PRIVATE
  WEIR_POSEIDON_DATA="${WEIR_POSEIDON_DATA}" WEIR_COMMAND="${command}")
set_target_properties(weir_poseidon_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 16)
# poseidon/disk.cpp makes these fail.
target_link_options(weir_poseidon_tests PRIVATE
  LINKER:--wrap=pwrite,--wrap=fsync,--wrap=posix_fallocate,--wrap=rename,--wrap=unlink
  LINKER:--wrap=linkat,--wrap=access)
add_dependencies(weir_poseidon_tests weir_cli)

add_executable(weir_exit_program memory/exit_program.cpp)
target_link_libraries(weir_exit_program PRIVATE weir_trace)

function(discover tests filter leaks)
  set(suppressions ${CMAKE_CURRENT_SOURCE_DIR}/support/${leaks})
  gtest_discover_tests(${tests} TEST_FILTER ${filter} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
    PROPERTIES ENVIRONMENT LSAN_OPTIONS=suppressions=${suppressions}:print_suppressions=0
               ENVIRONMENT_MODIFICATION ${driver_path})
endfunction()

set(with_kernels opencl_backend.*kernel*:opencl_backend.*scan*:*builds_each_program*:*back_an_image)
discover(weir_tests -${with_kernels} driver_leaks.txt)
discover(weir_tests ${with_kernels} compiler_leaks.txt)
discover(weir_device_tests -*scan*:*select* driver_leaks.txt)
discover(weir_device_tests *scan*:*select* compiler_leaks.txt)
if(WEIR_TEST_ALGORITHMS)
  discover(weir_poseidon_tests * compiler_leaks.txt)
else()
  set_target_properties(weir_poseidon_tests PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

function(add_python_test name folder case)
  add_test(NAME ${name} COMMAND python3 -B -m unittest -v ${case}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped="
    ENVIRONMENT "WEIR=${command};WEIR_TRACES=${WEIR_TRACES}")
endfunction()

add_python_test(explain.causes explain report_test.Causes)
add_python_test(explain.report explain report_test.Report)
add_python_test(explain.training explain training_test)
add_python_test(explain.what_if explain what_if_test.WhatIf)
add_python_test(explain.files explain files_test)
add_python_test(explain.logs explain logs_test)
add_subdirectory(long)
add_subdirectory(simulation)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize" OR CMAKE_CROSSCOMPILING)
  return()
endif()

add_python_test(explain.real_traces explain report_test.RealTraces)
add_python_test(explain.real_jobs explain what_if_test.RealJobs)
add_python_test(explain.limits explain limits_test.Limits)
add_python_test(explain.page explain page_test)

add_python_test(manual.figures manual figures_test)
foreach(part host cuda sycl python links)
  add_python_test(manual.${part} manual samples_test.Samples.test_${part})
  set_property(TEST manual.${part} APPEND PROPERTY ENVIRONMENT
    CXX=${CMAKE_CXX_COMPILER} NVCC=${CUDAToolkit_NVCC_EXECUTABLE} WEIR_SYCL=${WEIR_SYCL})
endforeach()

find_library(WEIR_OCLGRIND oclgrind-rt-icd PATHS /usr/lib/oclgrind)
if(WEIR_OCLGRIND)
  add_test(NAME oclgrind.finds_nothing_in_the_scans
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scan/oclgrind $<TARGET_FILE:weir_device_tests> ${WEIR_OCLGRIND})
else()
  add_skipped_test(oclgrind.all "Oclgrind is missing")
endif()

add_executable(weir_planted_bugs memory/planted_bugs.cpp)
target_link_libraries(weir_planted_bugs PRIVATE weir OpenCL::OpenCL)
target_compile_definitions(weir_planted_bugs PRIVATE CL_TARGET_OPENCL_VERSION=120)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Only the program has the sanitizer, and weir does not.
  add_executable(weir_planted_bugs_asan memory/planted_bugs.cpp)
  target_link_libraries(weir_planted_bugs_asan PRIVATE weir OpenCL::OpenCL -fsanitize=address)
  target_compile_options(weir_planted_bugs_asan PRIVATE -fsanitize=address -DCL_TARGET_OPENCL_VERSION=120)
  set(under_a_tool bash ${CMAKE_CURRENT_SOURCE_DIR}/memory/under_a_tool)
  add_test(NAME tools.asan_sees_each_block COMMAND ${under_a_tool} asan $<TARGET_FILE:weir_planted_bugs_asan>)
  foreach(tool valgrind oclgrind)
    find_program(WEIR_${tool} ${tool})
    if(WEIR_${tool})
      add_test(NAME tools.${tool}_sees_each_block COMMAND ${under_a_tool} ${tool} $<TARGET_FILE:weir_planted_bugs>)
    else()
      add_skipped_test(tools.${tool}_sees_each_block "${tool} is missing")
    endif()
  endforeach()
endif()

add_executable(weir_heap_test memory/heap_test.cpp support/heap_count.cpp)
target_link_libraries(weir_heap_test PRIVATE weir_test_support)
gtest_discover_tests(weir_heap_test PROPERTIES ENVIRONMENT_MODIFICATION ${driver_path})

function(add_package_test name script)
  add_test(NAME package.${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/package/${script} ${ARGN})
  set_tests_properties(package.${name} PROPERTIES
    ENVIRONMENT_MODIFICATION ${driver_path} TIMEOUT 1200 COST 100)
endfunction()

add_package_test(examples_run_against_the_archive archive$<$<BOOL:${WEIR_SYCL}>:_for_sycl>
  ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER} "${CMAKE_EXE_LINKER_FLAGS}")
if(NOT WEIR_SYCL)
  add_package_test(programs_of_each_release_still_work promise
    ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER} "${CMAKE_EXE_LINKER_FLAGS}")
endif()
if(WEIR_PYTORCH_PYTHON)
  add_custom_target(weir_python_for_tests ALL DEPENDS weir_python)
  foreach(part launchers library)
    add_package_test(${part}_under_pytorch python ${part}
      ${WEIR_PYTORCH_PYTHON} $<TARGET_FILE:weir_python> ${command}
      $<$<TARGET_EXISTS:weir_dry_run_driver>:${PROJECT_BINARY_DIR}/src/standin/libcuda.so.1>)
  endforeach()
else()
  add_skipped_test(package.under_pytorch "./dev test --all installs PyTorch")
endif()

include(mutants.cmake)
