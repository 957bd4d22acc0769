# Beside the tests of every device: those that need nothing of POSIX, the command, and the DLL.

find_package(ZLIB REQUIRED)

add_executable(weir_tests
  ../backends/registry_test.cpp
  ../backends/sim_test.cpp
  ../blocks/offset_allocator_test.cpp
  ../conformance/suite.cpp
  ../memory/frame_arena_test.cpp
  ../memory/graph_test.cpp
  ../memory/policy_test.cpp
  ../memory/property_test.cpp
  ../memory/scratchpad_test.cpp
  ../memory/sleep_test.cpp
  ../memory/spill_test.cpp
  ../support/files.cpp
  ../trace/csv_test.cpp
  ../trace/file_test.cpp
  ../trace/kineto_test.cpp
  ../trace/real_traces_test.cpp
  ../trace/replay_test.cpp
  ../trace/snapshot_test.cpp
  windows_test.cpp)
target_link_libraries(weir_tests PRIVATE
  weir_test_support weir_trace nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(weir_tests PRIVATE
  WEIR_TRACES="${WEIR_TRACES}" WEIR_SAMPLES="${PROJECT_SOURCE_DIR}/samples")
weir_takes_utf8(weir_tests)

foreach(tests weir_tests weir_device_tests)
  target_compile_options(${tests} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wa,-mbig-obj>)
  # One process for all, since Wine takes a while to start each.
  add_test(NAME windows.${tests} COMMAND ${tests} --gtest_brief=1)
  set_tests_properties(windows.${tests} PROPERTIES TIMEOUT 1200)
endforeach()

# Programs of release 0.1, against the DLL alone.
foreach(program memory algorithms)
  add_executable(dll_${program} ../promise/0.1/${program}.cpp)
  target_link_libraries(dll_${program} PRIVATE weir::weir)
  add_test(NAME windows.the_dll_serves_${program} COMMAND dll_${program})
endforeach()

add_executable(dll_exit exit_program.cpp)
target_link_libraries(dll_exit PRIVATE weir::weir)
add_test(NAME windows.a_program_exits_while_streams_end
  COMMAND sh -c "for run in $(seq 200); do wine $0 || exit; done" $<TARGET_FILE:dll_exit>)

add_test(NAME windows.the_command_takes_paths_in_any_script
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py)
set_tests_properties(windows.the_command_takes_paths_in_any_script PROPERTIES
  ENVIRONMENT "WEIR=${command}")
