// What operators need where a tensor may lie in host memory: a copy on the card for those that
// reread it, and the right kind for each copy. The planner hears of them all.

#include <ATen/core/Tensor.h>
#include <ATen/ops/bitwise_or.h>
#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include "bridge.hpp"
#include "staging.hpp"

namespace weir::python {
namespace {

/// From cuda.cpp.
using room_giver = void* (*)(std::size_t bytes, c10::DeviceIndex gpu);

struct used_gpu {
  c10::DeviceIndex index;
  gpu_memory& memory;
};

class spill_aware final : public c10::OperatorKernel {
 public:
  spill_aware(bridge& library, room_giver give_room, const c10::OperatorHandle& op)
      : library_(library),
        give_room_(give_room),
        name_(std::hash<std::string>()(op.schema().name())),
        rereads_(rereads_its_operands(op)),
        overwrites_(is_among(plain_name(op), {"copy_", "fill_", "zero_", "normal_", "uniform_"})),
        gathers_(is_among(plain_name(op), {"index", "index_select", "nll_loss_forward"})),
        role_(plain_name(op) == "copy_"                 ? role::copy
              : plain_name(op) == "_local_scalar_dense" ? role::item
              : plain_name(op) == "resize_"             ? role::resize
                                                        : role::other) {}

  static bool is_wanted(const c10::OperatorHandle& op) {
    return computes_on_a_gpu(op) || rereads_its_operands(op) || plain_name(op) == "resize_";
  }

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const {
    keys = keys_below_the_wrap(keys);
    const c10::FunctionSchema& schema = op.schema();
    const std::span given(stack->end() - std::ssize(schema.arguments()), stack->end());
    const std::optional<used_gpu> gpu =
        keys.has_backend(c10::BackendComponent::CUDABit) ? gpu_of(given) : std::nullopt;
    if (!gpu) return op.redispatchBoxed(keys, stack);
    if (role_ == role::resize) {
      make_room_in(*gpu, given[0].toTensor(), given[1].toDimVector());
      return op.redispatchBoxed(keys, stack);
    }
    // What an operator calls for its own ends is no news.
    thread_local int depth = 0;
    const bool is_news = depth == 0;
    const counted_scope inside(depth);
    use_list uses;
    if (is_news) {
      for (std::size_t i = 0; i < given.size(); ++i)
        list_uses(given[i], schema.arguments()[i], i, uses);
      gpu->memory.begin_work(name_, rereads_, {uses.data(), uses.size()});
    }
    if (!does_it_itself(*gpu, given, *stack)) {
      if (rereads_)
        stage_operands(
            schema, given, [&](const at::Tensor& each) { return room_for(*gpu, each); },
            [&](void* to, const void* from, std::size_t bytes) {
              copy_bytes(*gpu, to, from, bytes);
            });
      op.redispatchBoxed(keys, stack);
    }
    if (!is_news) return;
    uses.clear();
    for (std::size_t i = 0; i < schema.returns().size(); ++i) {
      if (schema.returns()[i].alias_info() != nullptr) continue;
      for_each_tensor(torch::jit::peek(*stack, i, schema.returns().size()),
                      [&](const at::Tensor& each) { add_use(each, 1, false, uses); });
    }
    gpu->memory.end_work({uses.data(), uses.size()});
  }

 private:
  enum class role : std::uint8_t { other, copy, item, resize };
  using use_list = c10::SmallVector<block_use, 8>;

  class counted_scope {
   public:
    explicit counted_scope(int& depth) : depth_(++depth) {}
    counted_scope(const counted_scope&) = delete;
    counted_scope& operator=(const counted_scope&) = delete;
    ~counted_scope() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] std::optional<used_gpu> gpu_of(std::span<const c10::IValue> given) const {
    std::optional<used_gpu> found;
    for (std::size_t i = 0; i < given.size() && !found; ++i) {
      for_each_tensor(given[i], [&](const at::Tensor& each) {
        if (each.is_cuda() && has_bytes(each))
          found.emplace(used_gpu{each.device().index(), library_.gpu(each.device().index())});
      });
    }
    return found;
  }

  [[nodiscard]] bool is_spilled(const at::Tensor& tensor) const {
    return tensor.is_cuda() && has_bytes(tensor) &&
           library_.gpu(tensor.device().index()).is_spilled(tensor.const_data_ptr());
  }

  static void add_use(const at::Tensor& tensor, std::size_t times, bool is_reread, use_list& uses) {
    if (tensor.is_cuda() && has_bytes(tensor) && tensor.storage().nbytes() >= 1 << 20)
      uses.push_back({tensor.storage().data(), times * std::min(extent_of(tensor), tensor.nbytes()),
                      is_reread});
  }

  void list_uses(const c10::IValue& value, const c10::Argument& as, std::size_t place,
                 use_list& uses) const {
    if (gathers_ && place == 0) return;
    const bool is_read_too = is_written(as) && !as.is_out() && !overwrites_;
    for_each_tensor(value, [&](const at::Tensor& each) {
      add_use(each, is_read_too ? 2 : 1, rereads_ && !is_written(as), uses);
    });
  }

  /// Null where the tensor is on the card, or that has no room.
  [[nodiscard]] c10::DataPtr room_for(const used_gpu& gpu, const at::Tensor& tensor) const {
    if (tensor.device().index() != gpu.index || !is_spilled(tensor)) return {};
    void* const room = give_room_(extent_of(tensor) + staged_alignment, gpu.index);
    return {room, room, c10::cuda::CUDACachingAllocator::get()->raw_deleter(), tensor.device()};
  }

  static void copy_bytes(const used_gpu& gpu, void* to, const void* from, std::size_t bytes) {
    const c10::cuda::CUDAGuard current(gpu.index);
    C10_CUDA_CHECK(
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, c10::cuda::getCurrentCUDAStream()));
  }

  /// PyTorch's own code for these says that each side of a copy is where its tensor claims to be.
  bool does_it_itself(const used_gpu& gpu, std::span<c10::IValue> given,
                      torch::jit::Stack& stack) const {
    if (role_ == role::item && is_spilled(given[0].toTensor()) &&
        given[0].toTensor().numel() == 1) {
      stack.back() = given[0].toTensor().cpu().item();
      return true;
    }
    if (role_ != role::copy || !given[1].isTensor()) return false;
    const at::Tensor to = given[0].toTensor();
    const at::Tensor from = given[1].toTensor();
    if (!has_bytes(to) || !has_bytes(from) || to.is_quantized() || from.is_quantized())
      return false;
    if (is_spilled(from) && to.is_cuda() && to.device() != from.device()) {
      // The copy would be on the source's stream, whose GPU need not reach the target.
      to.copy_(from.cpu());
    } else if (is_spilled(to) && is_spilled(from)) {
      // The runtime would have the host wait, and then copy by itself.
      if (!are_alike(to, from) || to.is_alias_of(from)) return false;
      at::Tensor target = bytes_of(to);
      at::bitwise_or_out(target, bytes_of(from), 0);
    } else if ((is_spilled(to) && from.is_cpu()) || (to.is_cpu() && is_spilled(from))) {
      // PyTorch converts on the side that keeps the copy in order, and then comes here again.
      if (to.dtype() != from.dtype()) return false;
      copy_between_sides(gpu, to, from);
    } else {
      return false;
    }
    torch::jit::drop(stack, given.size() - 1);
    return true;
  }

  /// Whether one is the other, byte for byte.
  static bool are_alike(const at::Tensor& a, const at::Tensor& b) {
    return a.dtype() == b.dtype() && a.sizes() == b.sizes() && a.is_conj() == b.is_conj() &&
           a.is_neg() == b.is_neg() && a.is_non_overlapping_and_dense() &&
           (a.strides() == b.strides() || (a.is_contiguous() && b.is_contiguous()));
  }

  static at::Tensor bytes_of(const at::Tensor& dense) {
    return view_of(dense.storage(), dense.key_set() - at_once_keys,
                   caffe2::TypeMeta::Make<std::uint8_t>(),
                   {static_cast<std::int64_t>(dense.nbytes())}, {1},
                   dense.storage_offset() * dense.element_size());
  }

  /// As in PyTorch, each side gathers or scatters its own tensor.
  static void copy_between_sides(const used_gpu& gpu, const at::Tensor& to,
                                 const at::Tensor& from) {
    const at::Tensor& spilled = to.is_cpu() ? from : to;
    if (are_alike(to, from)) {
      copy_bytes(gpu, to.mutable_data_ptr(), from.const_data_ptr(), to.nbytes());
      if (c10::cuda::currentStreamCaptureStatusMayInitCtx() == c10::cuda::CaptureStatus::None)
        c10::cuda::getCurrentCUDAStream(gpu.index).synchronize();
    } else if (!spilled.is_contiguous() || spilled.is_conj() || spilled.is_neg()) {
      to.copy_(at::empty(spilled.sizes(), spilled.options()).copy_(from));
    } else {
      to.copy_(at::empty(spilled.sizes(), at::TensorOptions(spilled.dtype())).copy_(from));
    }
  }

  /// PyTorch would move the old bytes as from one place on the card to another.
  static void make_room_in(const used_gpu& gpu, const at::Tensor& tensor, c10::IntArrayRef shape) {
    const c10::Storage& storage = tensor.storage();
    if (!storage.resizable() || std::ranges::any_of(shape, [](auto each) { return each <= 0; }))
      return;
    const std::size_t bytes = at::detail::computeStorageNbytesContiguous(shape, tensor.itemsize(),
                                                                         tensor.storage_offset());
    if (bytes <= storage.nbytes() || shape == tensor.sizes()) return;
    const c10::cuda::CUDAGuard current(tensor.device());
    c10::DataPtr larger = storage.allocator()->allocate(bytes);
    copy_bytes(gpu, larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(bytes);
  }

  static constexpr c10::DispatchKeySet at_once_keys{c10::DispatchKey::Conjugate,
                                                    c10::DispatchKey::Negative};

  bridge& library_;
  room_giver give_room_;
  std::uint64_t name_;
  bool rereads_;
  bool overwrites_;  ///< It does not read what it writes.
  bool gathers_;     ///< It reads little of its first operand.
  role role_;
};

}  // namespace
}  // namespace weir::python

using namespace weir::python;

extern "C" [[gnu::visibility("default")]] void weir_wrap_operators(bridge* library,
                                                                   room_giver give_room) {
  wrap_operators(spill_aware::is_wanted, [&](const c10::OperatorHandle& op) {
    return std::make_unique<spill_aware>(*library, give_room, op);
  });
}
