# Puts kernels inside a program, so that it needs no file at run time.

if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  file(WRITE ${OUTPUT} "alignas(16) static const unsigned char bytes[] = {${bytes}0};\n"
    "extern const void* const ${SYMBOL};\nconst void* const ${SYMBOL} = bytes;\n")
  return()
endif()

# Defines `extern const void* const symbol`: the bytes of `file`, and a 0.
function(embed_file target symbol file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${file} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DINPUT=${file} -DOUTPUT=${source} -DSYMBOL=${symbol}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${source})
endfunction()

# The same, for a fatbin of `source` with PTX and the code for each family of GPU. It is not
# compressed, so that the stand-in driver can read it. Needs find_package(CUDAToolkit).
function(embed_cuda_kernels target symbol source)
  set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.fatbin)
  add_custom_command(OUTPUT ${fatbin} DEPENDS ${source} DEPFILE ${fatbin}.d VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin -arch=all-major -Xfatbin=-compress=false
            -Wno-deprecated-gpu-targets -MD -MF ${fatbin}.d -o ${fatbin} ${source})
  embed_file(${target} ${symbol} ${fatbin})
endfunction()
