target_sources(weir_pool PRIVATE
  back_pressure.cpp
  backing.cpp
  gap_map.cpp
  gap_tracker.cpp
  paged_backing.cpp
  pool_parts.cpp
  pool_state.cpp
  reclaim.cpp
  recorder.cpp
  resident_set.cpp
  search.cpp
  segmented_backing.cpp
  shortage.cpp
  stitcher.cpp
  stream_order.cpp
  view_cache.cpp
  wait_list.cpp)
