target_sources(weir_pool PRIVATE
  log.cpp
  sizes.cpp
  spin_lock.cpp)
