#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/cuda/device.hpp"
#include "device/fenced_stream.hpp"

namespace weir::detail {

/// Unlike a `std::thread::id`, this is never given to a later thread.
std::uint64_t thread_number();

class cuda_stream final : public fenced_stream<cuda_event> {
 public:
  enum class adopter {
    program,
    /// Nothing else sees the stream. It calls `admit_allocation` itself, and may name a handle that
    /// has since been destroyed and given to another stream.
    pointer_pool,
    /// The same, for the legacy stream's own blocks. It is fenced only at the pool's limit.
    pointer_pool_without_fences,
    /// The same, for a stream that may be destroyed before its blocks are freed. Only `fence_now`
    /// puts a fence on it. Any other fence is a wait for the whole context, and so for the limit.
    pointer_pool_of_fleeting_streams,
  };

  static std::shared_ptr<cuda_stream> make(const std::shared_ptr<cuda_device>& device,
                                           stream_options options);
  static std::shared_ptr<cuda_stream> adopt(const std::shared_ptr<cuda_device>& device,
                                            cu::stream handle, stream_options options,
                                            adopter by = adopter::program);

  /// Destroys the stream in the end, unless it is borrowed.
  cuda_stream(const std::shared_ptr<cuda_device>& device, cu::stream handle, stream_traits traits);
  ~cuda_stream() override;

  /// What the calling thread must pass to the driver.
  [[nodiscard]] cu::stream handle() const;
  /// The same for the program, which may then capture it.
  cu::stream share();

  /// It takes the program's word that captures are announced.
  [[nodiscard]] bool driver_is_capturing() const;
  /// Unlike its handle, no later stream gets it. The driver tells none in a capture, or on HIP.
  [[nodiscard]] std::optional<std::uint64_t> lasting_name() const;
  /// It takes nobody's word, and the program may have destroyed the stream.
  [[nodiscard]] bool may_be_in_a_capture() const;
  /// Whether the handle may come to mean another stream, which `is_still_the_same` tells.
  [[nodiscard]] bool may_be_replaced() const { return may_be_replaced_; }
  /// Not during a capture, which the question could spoil.
  bool is_still_the_same();
  /// How many fences have been made since that was last asked.
  [[nodiscard]] epoch doubted_fences() const { return excess(sealed(), ordered_through()); }
  /// A free during a capture got no fence.
  void make_owed_fence() {
    if (eager()) seal_through(open() - 1);
  }

  [[nodiscard]] bool is_fleeting() const { return is_fleeting_; }
  /// For a caller that has just been given the handle, outside a capture.
  void fence_now();

  void launch(cu::function kernel, const cuda::launch_shape& shape, void** arguments);
  template <class... Arguments>
  void launch_with(cu::function kernel, const cuda::launch_shape& shape, Arguments... arguments) {
    std::array<void*, sizeof...(arguments)> addresses{&arguments...};
    launch(kernel, shape, addresses.data());
  }

  [[nodiscard]] bool is_captured() const override;
  std::shared_ptr<graph_lane> admit_allocation() override;
  [[nodiscard]] std::optional<std::uint64_t> capture_id() const override;
  void give_to_graph(const std::shared_ptr<void>& token, const graph_state& memory) override;
  std::shared_ptr<void> mark_in_capture() override;
  void hold_for_host(std::function<bool(bool)> is_open) override;
  void copy(const location& to, const location& from) override;
  void upload(const location& to, const void* from) override;
  void download(void* to, const location& from) override;
  void fill(const location& to, std::uint8_t value) override;
  void relocate(const location& to, const location& from) override;

 private:
  cuda_event enqueue_fence() override;
  bool is_idle() override;
  bool is_passed(const cuda_event& fence) override;
  void host_waits_for(const cuda_event& fence) override;
  void enqueue_wait(const cuda_event& fence) override;
  void admit_wait() const override;
  void on_close() noexcept override;
  void wait_in_capture(void* mark) override;

  // For drivers whose events read their stream.
  /// Whether the program may destroy or capture the stream without weir's knowing.
  [[nodiscard]] bool relays_fences() const;
  void relay(cu::event fence);
  void wait_through_a_stream(const cuda_event& fence);
  /// Whether a question about an earlier fence would spoil a capture.
  [[nodiscard]] bool hides_its_fences() const;

  [[nodiscard]] const cuda_driver& api() const { return owner_.api(); }
  [[nodiscard]] std::pair<std::uint64_t, CUgraph_st*> capture() const;
  void copy_bytes(cu::address to, cu::address from, std::size_t bytes);
  [[nodiscard]] unsigned long long driver_id() const;
  [[nodiscard]] bool may_be_captured() const;
  [[nodiscard]] bool asks_before_a_fence() const;
  [[nodiscard]] bool asked_whether_captured() const;
  [[nodiscard]] bool is_capturing_in_context() const;
  cuda_event record_fence();
  bool record_without_context(cu::event fence) const;
  void refuse_if_capturing(const char* what) const;
  [[nodiscard]] bool is_another_threads() const;

  cuda_device& owner_;
  cu::stream handle_;
  cu::stream relay_ = nullptr;
  bool borrowed_;
  bool events_read_it_;
  bool is_watched_;
  bool captures_are_announced_ = false;
  bool may_be_replaced_ = false;
  bool is_fleeting_ = false;
  std::optional<unsigned long long> id_;  // the driver's, unless it was adopted during a capture
  std::uint64_t thread_;                  // that made this object
};

/// Throws `weir::invalid_argument` for another back end's.
cuda_stream& cuda_stream_of(const stream& on, backend_kind expected = backend_kind::cuda);

/// What to expect, in a call that serves both.
backend_kind cuda_or_hip(const stream& on);

}  // namespace weir::detail
