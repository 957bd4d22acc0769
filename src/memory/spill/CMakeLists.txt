target_sources(weir_pool PRIVATE
  movable.cpp
  spill_moves.cpp
  spill_state.cpp)
