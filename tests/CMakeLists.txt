find_package(GTest REQUIRED)
find_package(OpenCL REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(ZLIB REQUIRED)
include(GoogleTest)

set(WEIR_TRACES ${PROJECT_SOURCE_DIR}/../shared/traces CACHE PATH
    "Real traces with an INDEX.csv; their tests are skipped if it is missing")

# The library under test is optimised. The tests themselves only need to compile quickly.
add_compile_options(-O0 -Wall -Wextra)

add_library(weir_test_support STATIC support/files.cpp support/fixtures.cpp memory/program.cpp)
target_include_directories(weir_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(weir_test_support PUBLIC CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(weir_test_support PUBLIC
  weir_trace GTest::gmock GTest::gtest_main OpenCL::OpenCL ZLIB::ZLIB)
set_source_files_properties(memory/program.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_library(weir_property OBJECT memory/property_test.cpp)
target_link_libraries(weir_property PUBLIC weir_test_support rapidcheck)

add_executable(weir_tests
  backends/cpu_test.cpp
  backends/opencl_test.cpp
  backends/registry_test.cpp
  backends/sim_test.cpp
  cli/cli_test.cpp
  conformance/limits_test.cpp
  conformance/reuse_test.cpp
  conformance/streams_test.cpp
  core/offset_allocator_test.cpp
  memory/policy_test.cpp
  trace/csv_test.cpp
  trace/file_test.cpp
  trace/kineto_test.cpp
  trace/real_traces_test.cpp
  trace/replay_test.cpp
  trace/snapshot_test.cpp)
target_link_libraries(weir_tests PRIVATE weir_property nlohmann_json::nlohmann_json)
target_compile_definitions(weir_tests PRIVATE
  WEIR_TRACES="${WEIR_TRACES}"
  WEIR_SAMPLES="${PROJECT_SOURCE_DIR}/samples"
  WEIR_COMMAND="$<TARGET_FILE:weir_cli>"
  WEIR_EXIT_PROGRAM="$<TARGET_FILE:weir_exit_program>")
add_dependencies(weir_tests weir_cli weir_exit_program)

add_executable(weir_exit_program memory/exit_program.cpp)
target_link_libraries(weir_exit_program PRIVATE weir_trace)

set(suppressions ${CMAKE_CURRENT_SOURCE_DIR}/support/driver_leaks.txt)
gtest_discover_tests(weir_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60
  PROPERTIES ENVIRONMENT LSAN_OPTIONS=suppressions=${suppressions}:print_suppressions=0)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

add_executable(weir_heap_test memory/heap_test.cpp)
target_link_libraries(weir_heap_test PRIVATE weir_test_support)
gtest_discover_tests(weir_heap_test)

# The property test must fail against a pool with one line of its ordering taken out.
function(add_mutant name original replacement)
  set(source ${PROJECT_SOURCE_DIR}/src/memory/reuse_order_fences.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${original}" "${replacement}" mutated "${text}")
  if(mutated STREQUAL text)
    message(FATAL_ERROR "${source} no longer has: ${original}")
  endif()
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${mutated}" @ONLY)
  add_executable(weir_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(weir_${name} PRIVATE weir_property)
  target_compile_options(weir_${name} PRIVATE -w)
  add_test(NAME property.catches_a_pool_${name} COMMAND weir_${name} --gtest_filter=*.no_program*)
  set_tests_properties(property.catches_a_pool_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "unordered with a|which have no memory" ENVIRONMENT "RC_PARAMS=seed=1 max_success=1500 noshrink=1")
endfunction()

add_mutant(without_the_fence "return stream.poll()" "return stream.open()")
add_mutant(without_the_wait "at(asker).stream->wait_for(*at(user).stream, until)" "false")

add_test(NAME package.a_program_builds_against_the_installed_tree
  COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/package/run ${PROJECT_BINARY_DIR} ${CMAKE_CXX_COMPILER})
