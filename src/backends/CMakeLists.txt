foreach(backend cpu cuda metal opencl sim sycl)
  add_subdirectory(${backend})
endforeach()
target_sources(weir_pool PRIVATE registry.cpp)
