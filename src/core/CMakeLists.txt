target_sources(weir_pool PRIVATE
  fork.cpp
  locks.cpp
  log.cpp
  sizes.cpp)
