target_sources(weir_pool PRIVATE
  message.cpp
  shared_block.cpp
  shared_event.cpp)
