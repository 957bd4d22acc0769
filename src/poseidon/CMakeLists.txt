add_library(weir_poseidon OBJECT
  cpu/engine.cpp
  cpu/vectors.cpp
  cuda/engine.cpp
  field.cpp
  hasher.cpp
  opencl/engine.cpp
  permutation.cpp
  schedule.cpp
  steps.cpp
  trees.cpp)
weir_algorithm_target(weir_poseidon)

weir_embed_files(weir_poseidon weir_poseidon_opencl_source
  opencl/dialect.cl arithmetic.h opencl/kernels.cl)
