foreach(folder resident pool check record spill share scratch)
  add_subdirectory(${folder})
endforeach()
target_sources(weir_pool PRIVATE pool.cpp)
