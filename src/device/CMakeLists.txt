target_sources(weir_pool PRIVATE
  adoption.cpp
  backend.cpp
  backend_kind.cpp
  capture_book.cpp
  graphs.cpp
  handles.cpp
  host_region.cpp
  kept_objects.cpp
  leaving_memory.cpp
  ledger.cpp
  lenders.cpp
  operands.cpp
  order_book.cpp
  span_claims.cpp
  stacks.cpp
  stream_state.cpp)
