# Puts kernels inside a program, so that it needs no file at run time.

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(file IN LISTS INPUTS)
    file(READ ${file} part HEX)
    string(APPEND hex ${part})
  endforeach()
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(WRITE ${OUTPUT} "alignas(16) static const unsigned char bytes[] = {${bytes}0};\n"
    "extern const void* const ${SYMBOL};\nconst void* const ${SYMBOL} = bytes;\n")
  return()
endif()

# Defines `extern const void* const symbol`: the bytes of the files that follow, and a 0.
function(embed_files target symbol)
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file)
    list(APPEND files ${file})
  endforeach()
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${files} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DINPUTS=${files}" -DOUTPUT=${source} -DSYMBOL=${symbol}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# The same, for a fatbin of `source` with PTX and the code for each family of GPU. It is not
# compressed, so that the stand-in driver can read it. Needs find_package(CUDAToolkit).
function(embed_cuda_kernels target symbol source)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
  add_custom_command(OUTPUT ${fatbin} DEPENDS ${source} DEPFILE ${fatbin}.d VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin -arch=all-major -Xfatbin=-compress=false
            -Wno-deprecated-gpu-targets -MD -MF ${fatbin}.d -o ${fatbin} ${source})
  embed_files(${target} ${symbol} ${fatbin})
endfunction()
