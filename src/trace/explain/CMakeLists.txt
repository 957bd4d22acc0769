target_sources(weir_trace PRIVATE
  categories.cpp
  explain.cpp
  follow.cpp
  gaps.cpp
  growth.cpp
  what_if.cpp)
