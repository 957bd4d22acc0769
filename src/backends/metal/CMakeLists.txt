target_sources(weir_pool PRIVATE
  device.cpp
  kernel.cpp
  memory.cpp
  native.cpp
  queue.cpp
  runtime.cpp
  stream.cpp)
