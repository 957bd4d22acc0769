add_executable(neighbour_list main.cpp box.cpp)
add_back_ends(neighbour_list cells)

if(weir_HAS_SYCL)
  add_executable(neighbour_list_sycl main_sycl.cpp box.cpp)
  target_compile_options(neighbour_list_sycl PRIVATE -fsycl)
  target_link_libraries(neighbour_list_sycl PRIVATE weir::weir)
endif()
