// Kernels for the tests of the cuda back end.

extern "C" __global__ void add_up(const unsigned char* bytes, unsigned count, unsigned* sums) {
  const unsigned lane = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned sum = 0;
  for (unsigned i = lane; i < count; i += gridDim.x * blockDim.x) sum += bytes[i];
  sums[lane] = sum;
}

extern "C" __global__ void number_words(unsigned* words, unsigned count, unsigned first) {
  const unsigned lane = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned i = lane; i < count; i += gridDim.x * blockDim.x) words[i] = first + i;
}

// Each lane keeps writing its own word.
extern "C" __global__ void keep_busy(volatile unsigned* words, long long cycles) {
  const unsigned lane = blockIdx.x * blockDim.x + threadIdx.x;
  for (const long long start = clock64(); clock64() - start < cycles;) words[lane] = lane;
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
