target_sources(weir_pool PRIVATE
  offset_allocator.cpp
  offset_allocator_check.cpp)
