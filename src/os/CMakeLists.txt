target_sources(weir_pool PRIVATE
  background.cpp biased_lock.cpp detached.cpp helper_threads.cpp library.cpp output_file.cpp
  process_exit.cpp service_thread.cpp)

set(system posix)
if(WIN32)
  set(system windows)
  target_link_libraries(weir_pool PRIVATE ntdll)
endif()
foreach(part descriptor files host_memory host_pages libraries process)
  target_sources(weir_pool PRIVATE ${system}/${part}.cpp)
endforeach()
