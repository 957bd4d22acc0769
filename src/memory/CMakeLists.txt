add_subdirectory(pool)
add_subdirectory(spill)
add_subdirectory(scratch)
target_sources(weir_pool PRIVATE pool.cpp)
