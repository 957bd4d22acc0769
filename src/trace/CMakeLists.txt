find_package(fmt 9 REQUIRED GLOBAL)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_path(WEIR_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(WEIR_CSV_LIBRARY csv REQUIRED)

add_library(weir_trace STATIC)
add_subdirectory(read)
add_subdirectory(replay)
add_subdirectory(explain)
weir_source_target(weir_trace)
target_include_directories(weir_trace INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(weir_trace SYSTEM PRIVATE ${WEIR_CSV_INCLUDE_DIR})
target_link_libraries(weir_trace
  PUBLIC weir_pool fmt::fmt
  PRIVATE simdjson::simdjson ZLIB::ZLIB ${WEIR_CSV_LIBRARY})
