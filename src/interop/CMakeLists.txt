target_sources(weir_pool PRIVATE
  cuda_pointers.cpp
  cuda_streams.cpp
  memory_resource.cpp)
