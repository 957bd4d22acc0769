# A module with a weir of its own inside, so that one process can time two of them in turn.
function(add_probe sources)
  find_package(hwy REQUIRED)
  add_library(weir_probe MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe.cpp)
  target_include_directories(weir_probe PRIVATE ${sources}/src)
  target_link_libraries(weir_probe PRIVATE weir_sector hwy::hwy)
  set_target_properties(weir_probe PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_options(weir_probe PRIVATE LINKER:--exclude-libs,ALL
    LINKER:--wrap=_ZNK4weir6stream12upload_bytesENS_4spanEPKvm)
endfunction()
