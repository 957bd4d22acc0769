target_sources(weir_pool PRIVATE
  saved_contents.cpp
  sleep_state.cpp)
