target_sources(weir_pool PRIVATE
  api.cpp
  capture_watch.cpp
  device.cpp
  discovery.cpp
  events.cpp
  gates.cpp
  kernels.cpp
  memory.cpp
  native.cpp
  page_source.cpp
  page_users.cpp
  ranges.cpp
  stream.cpp)
