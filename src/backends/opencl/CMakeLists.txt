target_sources(weir_pool PRIVATE
  api.cpp
  device.cpp
  discovery.cpp
  kernel.cpp
  memory.cpp
  native.cpp
  queue_book.cpp
  stream.cpp
  sub_buffers.cpp)
