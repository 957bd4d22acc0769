target_sources(weir_trace PRIVATE
  anatomy.cpp
  categories.cpp
  explain.cpp
  follow.cpp
  gaps.cpp
  growth.cpp
  messages.cpp
  prescribe.cpp
  remedies.cpp
  roles.cpp
  sequel.cpp
  what_if.cpp)
