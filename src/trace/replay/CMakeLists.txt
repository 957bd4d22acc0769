target_sources(weir_trace PRIVATE
  verifier.cpp
  pool_replay.cpp
  replay.cpp
  smallest_card.cpp
  torch_allocator.cpp
  torch_replay.cpp
  whole_run.cpp)
