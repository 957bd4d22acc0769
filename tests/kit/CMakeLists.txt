add_executable(weir_planted_overrun planted_overrun.cpp)
target_link_libraries(weir_planted_overrun PRIVATE weir)
weir_embed_cuda_kernels(weir_planted_overrun overrun_kernels ../cuda/kernels.cu -Xfatbin=-compress=false)
