target_sources(weir_pool PRIVATE
  device.cpp
  driver.cpp
  graph.cpp
  history.cpp
  memory.cpp
  native.cpp
  page_table.cpp
  stream.cpp)
