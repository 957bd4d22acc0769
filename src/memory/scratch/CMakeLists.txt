target_sources(weir_pool PRIVATE
  arena_offsets.cpp
  arena_order.cpp
  default_pool.cpp
  frame_arena.cpp
  kernel_manager.cpp
  scratchpad.cpp
  workspace.cpp)
