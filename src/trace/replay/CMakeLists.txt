target_sources(weir_trace PRIVATE
  checker.cpp
  replay.cpp)
