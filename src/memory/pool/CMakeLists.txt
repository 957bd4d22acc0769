target_sources(weir_pool PRIVATE
  backing.cpp
  layout.cpp
  pool_planned.cpp
  pool_policy.cpp
  pool_recording.cpp
  pool_room.cpp
  pool_shortage.cpp
  pool_state.cpp
  recorder.cpp
  resident_set.cpp
  reuse_order.cpp
  reuse_order_fences.cpp)
