configure_file(.clang-tidy .clang-tidy COPYONLY)

# Programs find it in place of the real driver through LD_LIBRARY_PATH.
add_library(weir_standin SHARED
  contexts.cpp machine.cpp memory.cpp modules.cpp pools.cpp queues.cpp streams.cpp symbols.cpp
  twins.cpp)
set_target_properties(weir_standin PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
target_include_directories(weir_standin PRIVATE .. ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(weir_standin SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_options(weir_standin PRIVATE -Wl,-Bsymbolic)
set_source_files_properties(twins.cpp PROPERTIES COMPILE_OPTIONS -O2)
