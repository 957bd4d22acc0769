target_sources(weir_pool PRIVATE
  device.cpp
  memory.cpp
  poison.cpp
  stream.cpp
  work_queue.cpp)
