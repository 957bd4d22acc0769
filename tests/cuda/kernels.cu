// Kernels for the tests of the cuda back end.

extern "C" __global__ void add_up(const unsigned char* bytes, unsigned count, unsigned* sums) {
  const unsigned lane = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned sum = 0;
  for (unsigned i = lane; i < count; i += gridDim.x * blockDim.x) sum += bytes[i];
  sums[lane] = sum;
}

// Neither the bound nor the index is known until run time, so the array cannot live in registers.
#define WITH_A_STACK(words)                                         \
  volatile unsigned stack[words];                                   \
  for (unsigned i = 0; i <= index % (words); ++i) stack[i] = 3 * i; \
  *result = stack[index % (words)]

extern "C" __global__ void deep(unsigned index, unsigned* result) {
  WITH_A_STACK(2048);
}

extern "C" __global__ void shallow(unsigned index, unsigned* result) {
  WITH_A_STACK(500);
}
