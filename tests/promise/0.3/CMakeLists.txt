cmake_minimum_required(VERSION 3.21)
project(promise LANGUAGES C CXX)
enable_testing()

find_package(weir 0.3 REQUIRED COMPONENTS weir c)

add_executable(library library.cpp)
target_link_libraries(library PRIVATE weir::weir)
add_test(NAME library COMMAND library)

add_executable(in_c in_c.c)
set_target_properties(in_c PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(in_c PRIVATE weir::c)
add_test(NAME in_c COMMAND in_c)
