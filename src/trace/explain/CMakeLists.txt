target_sources(weir_trace PRIVATE
  explain.cpp
  follow.cpp
  gaps.cpp
  growth.cpp
  smallest_budget.cpp)
