#include <algorithm>

#include "backends/opencl/kernel.hpp"
#include "backends/opencl/memory.hpp"
#include "device/access.hpp"
#include "poseidon/engine.hpp"

extern const void* const weir_poseidon_opencl_source;

namespace weir::detail {
namespace {

template <class Value>
Value property_of(const device& owner, cl_device_info which) {
  return cl_info<Value>(cl().clGetDeviceInfo, opencl_device_of(owner).id(), which);
}

/// OpenCL tells only how much local memory one group may have. Taken for all that a compute unit
/// has, that leaves room for 256 lanes.
gpu_shape usual_opencl_shape(const device& owner) {
  const cl_ulong slots =
      property_of<cl_ulong>(owner, CL_DEVICE_LOCAL_MEM_SIZE) / 256 / gpu_shape::slot_bytes;
  return {64, 0, static_cast<unsigned>(std::min<cl_ulong>(slots, gpu_shape::busy_slots))};
}

class opencl_poseidon final : public poseidon_engine {
 public:
  opencl_poseidon(const device& owner, const opencl_program& program, const gpu_shape& shape)
      : poseidon_engine(owner),
        hash_(program, "weir_poseidon_hash"),
        add_(program, "weir_poseidon_add"),
        lanes_(std::min<std::size_t>({shape.block_lanes, hash_.most_lanes(opencl_device_of(owner)),
                                      add_.most_lanes(opencl_device_of(owner))})),
        shape_{static_cast<unsigned>(lanes_), shape.resident_lanes, shape.shared_slots},
        compute_units_(property_of<cl_uint>(owner, CL_DEVICE_MAX_COMPUTE_UNITS)) {}

  [[nodiscard]] std::size_t ample_batch() const override {
    return lanes_ == 1 ? ample_batch_on_cpus : poseidon_engine::ample_batch();
  }

  void hash(const hash_job& job, stream_state& on) const override {
    hash_.launch(static_cast<opencl_stream&>(on), groups_for(job.count), lanes_,
                 access::locate(steps(job.arity)), job.in, job.out, job.fault, job.count, job.arity,
                 job.hash_stride, job.input_stride);
  }

  void add(const sum_job& job, stream_state& on) const override {
    add_.launch(static_cast<opencl_stream&>(on), groups_for(job.count), lanes_, job.data, job.keys,
                job.out, job.fault, job.count);
  }

 private:
  // PoCL 3.1 can abort when a kernel runs on several queues and its grid is wider than any before.
  [[nodiscard]] std::size_t groups_for(std::size_t count) const {
    return lanes_ == 1 ? 256 : shape_.blocks_for(count, compute_units_);
  }

  opencl_kernel hash_;
  opencl_kernel add_;
  std::size_t lanes_;
  gpu_shape shape_;
  std::size_t compute_units_;
};

}  // namespace

poseidon_handle load_poseidon_on_opencl(const device& owner, kernel_shape kind,
                                        const std::optional<gpu_shape>& shape) {
  const opencl_device& native = opencl_device_of(owner);
  const bool for_cpus = kind == kernel_shape::by_device && native.suits_long_loops();
  const gpu_shape chosen =
      for_cpus ? gpu_shape{1, 0, 0} : shape.value_or(usual_opencl_shape(owner));
  const opencl_program program(native, static_cast<const char*>(weir_poseidon_opencl_source),
                               std::string("-w -DWEIR_WAYS=") + (for_cpus ? "4" : "1") +
                                   " -DWEIR_GROUP_LANES=" + std::to_string(chosen.block_lanes) +
                                   " -DWEIR_SHARED_SLOTS=" + std::to_string(chosen.shared_slots));
  return std::make_shared<opencl_poseidon>(owner, program, chosen);
}

}  // namespace weir::detail
