find_path(WEIR_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

add_library(weir_sector STATIC
  audit.cpp
  build.cpp
  file.cpp
  journal.cpp
  layout.cpp
  replica.cpp
  store.cpp
  worker.cpp)
weir_source_target(weir_sector)
target_include_directories(weir_sector INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(weir_sector SYSTEM PRIVATE ${WEIR_XXHASH_INCLUDE_DIR})
target_link_libraries(weir_sector PUBLIC weir fmt::fmt)
