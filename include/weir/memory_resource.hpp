// The standard library's allocators, over a pool whose memory the host can address.
#pragma once

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <type_traits>

#include <weir/api.h>
#include <weir/pool.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class buffer_table;
}

/// Blocks are ready for the host, and are freed in the stream's order: a container may die while
/// work there still uses its memory. Any thread may use it. It frees what is left when it ends.
///
/// A lack of memory is a `std::bad_alloc` with the pool's message.
class WEIR_API memory_resource final : public std::pmr::memory_resource {
 public:
  /// The pool must outlive every request. Throws `weir::invalid_argument` if the stream is another
  /// device's, or for `memory::device` anywhere but on `cpu`. There, each request first waits for
  /// the stream.
  memory_resource(pool& from, const stream& on);
  memory_resource(const memory_resource&) = delete;
  memory_resource& operator=(const memory_resource&) = delete;
  ~memory_resource() override;

  /// The block that starts at `address`, for weir's own calls. Throws `weir::invalid_argument` if
  /// this resource has none there.
  [[nodiscard]] span span_of(const void* address) const;

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* address, std::size_t bytes, std::size_t alignment) override;
  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override;

  pool* pool_;
  stream stream_;
  std::unique_ptr<detail::buffer_table> buffers_;
};

/// Unlike `std::pmr::polymorphic_allocator`, it goes with its container into copies, moves and
/// swaps, so that none of them ends up on the ordinary heap. The resource must outlive them.
template <class T>
class allocator {
 public:
  using value_type = T;
  using propagate_on_container_copy_assignment = std::true_type;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  allocator(memory_resource& from) noexcept : resource_(&from) {}
  template <class Other>
  allocator(const allocator<Other>& other) noexcept : resource_(&other.resource()) {}

  [[nodiscard]] T* allocate(std::size_t count) const {
    return static_cast<T*>(resource_->allocate(detail::bytes_for<T>(count), alignof(T)));
  }

  void deallocate(T* first, std::size_t count) const noexcept {
    resource_->deallocate(first, detail::bytes_for<T>(count), alignof(T));
  }

  [[nodiscard]] memory_resource& resource() const noexcept { return *resource_; }

  template <class Other>
  bool operator==(const allocator<Other>& other) const noexcept {
    return resource_ == &other.resource();
  }

 private:
  memory_resource* resource_;
};

}  // namespace weir
