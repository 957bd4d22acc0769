# A project of its own, which uses weir as any other program would.
cmake_minimum_required(VERSION 3.20)
project(weir_examples LANGUAGES CXX)

find_package(weir REQUIRED)

add_executable(two_streams two_streams.cpp)
target_link_libraries(two_streams PRIVATE weir::weir)
