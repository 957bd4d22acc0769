target_sources(weir_pool PRIVATE
  api.cpp
  device.cpp
  discovery.cpp
  events.cpp
  gates.cpp
  kernels.cpp
  memory.cpp
  native.cpp
  page_source.cpp
  ranges.cpp
  stream.cpp)
