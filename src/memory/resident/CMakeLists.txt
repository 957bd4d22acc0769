target_sources(weir_pool PRIVATE resident_set.cpp)
