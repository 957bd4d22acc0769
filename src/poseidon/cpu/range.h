// The loop of a CPU's kernel. Include it after steps.h.

WEIR_FUNCTION bool hash_range(const host_hashes& job, u64 first, u64 end) {
  element own[slot_count];  // NOLINT(modernize-avoid-c-arrays): a vector type loses its attributes
  int outside = 0;
  for (; first < end; first += ways) {
    outside |= hash_nodes({own, nullptr, 0}, job.steps, job.in, job.out, first, end, job.arity,
                          job.hash_stride, job.input_stride);
  }
  return outside != 0;
}
