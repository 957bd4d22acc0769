target_sources(weir_pool PRIVATE
  device.cpp
  driver.cpp
  graph.cpp
  history.cpp
  memory.cpp
  native.cpp
  stream.cpp)
