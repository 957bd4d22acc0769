# A library of its own, so that only programs that seal sectors need these.
find_package(fmt 9 REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED COMPONENTS Crypto GLOBAL)
find_path(WEIR_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(weir_sector STATIC
  blocks.cpp
  build.cpp
  copy_encoder.cpp
  data_tree.cpp
  earlier_results.cpp
  file.cpp
  in_place_encoder.cpp
  journal.cpp
  layers.cpp
  layout.cpp
  replica.cpp
  spot_checks.cpp
  store.cpp
  task_threads.cpp
  worker.cpp)
weir_library_target(weir_sector)
# Most of these files' time would go to reading the same headers.
set_target_properties(weir_sector PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(weir_sector SYSTEM PRIVATE ${WEIR_XXHASH_INCLUDE_DIR})
target_link_libraries(weir_sector PUBLIC weir PRIVATE fmt::fmt OpenSSL::Crypto)
