target_sources(weir_pool PRIVATE
  checker.cpp
  guarded_blocks.cpp
  separate_blocks.cpp)
