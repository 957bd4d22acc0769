#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <weir/api.h>
#include <weir/pool.hpp>
#include <weir/span.hpp>
#include <weir/stream.hpp>

namespace weir {

namespace detail {
class arena_state;
}

struct tag_usage {
  std::string tag;
  /// The most that lay above its mark, stages inside it included.
  std::size_t peak_bytes = 0;
};

/// Bytes include padding.
struct arena_stats {
  std::size_t capacity_bytes = 0;
  std::size_t permanent_bytes = 0;
  std::size_t frame_bytes = 0;
  std::size_t peak_frame_bytes = 0;
  std::vector<tag_usage> tags;  ///< In the order of their first use.
};

/// One block of a pool, divided anew for each frame of a pipeline. One thread at a time may use it.
///
/// A block is ready for all the arena's streams. Bytes that `pop` or `reset` has freed may still be
/// in use on any of them, so the next allocation makes each wait for the others; if the host writes
/// this kind of memory, the host waits instead.
/// Blocks can be aligned to 4,096 bytes at most. An adopted stream must outlive the arena.
class WEIR_API frame_arena {
 public:
  static constexpr std::size_t largest_alignment = 4096;

  /// The capacity that `layout` needs from `from`, in every frame. It is called with an arena that
  /// has no memory and gives empty spans; call it with a real one to bind them.
  [[nodiscard]] static std::size_t measure(const pool& from,
                                           const std::function<void(frame_arena&)>& layout);

  /// Throws what `pool::allocate` does.
  frame_arena(pool& from, std::size_t bytes, const stream& on);
  frame_arena(const frame_arena&) = delete;
  frame_arena& operator=(const frame_arena&) = delete;
  /// An arena that was moved from may only be destroyed or assigned to.
  frame_arena(frame_arena&& other) noexcept;
  frame_arena& operator=(frame_arena&& other) noexcept;
  /// The memory is freed in the order of all its streams.
  ~frame_arena();

  /// Adds a stream, for the rest of the arena's life. Call it before `other` gets any work on it.
  void used_on(const stream& other);

  /// A block until the `pop` of the open stage, or else until `reset`. The name is for messages.
  /// Throws `weir::out_of_memory` and changes nothing if it does not fit.
  [[nodiscard]] span allocate(std::string_view name, std::size_t bytes,
                              std::size_t alignment = pool::default_alignment);

  /// A block for the arena's life. The same name gives the same block again, so a layout may ask in
  /// every frame; with another size or alignment it is `weir::invalid_argument`.
  [[nodiscard]] span permanent(std::string_view name, std::size_t bytes,
                               std::size_t alignment = pool::default_alignment);

  template <class T>
  [[nodiscard]] span allocate(std::string_view name, std::size_t count,
                              std::size_t alignment = alignof(T)) {
    return allocate(name, detail::bytes_for<T>(count), alignment);
  }

  template <class T>
  [[nodiscard]] span permanent(std::string_view name, std::size_t count,
                               std::size_t alignment = alignof(T)) {
    return permanent(name, detail::bytes_for<T>(count), alignment);
  }

  /// Calls each member, whose blocks all start over at the same place: the group takes as much as
  /// its largest member. The program must order the work on one member before that on the next.
  template <class... Members>
  void reuse_group(Members&&... members) {
    const open_group group(*state_);
    ((group.next_member(), members()), ...);
  }

  /// Opens a stage.
  void push(std::string_view tag);
  /// Frees the blocks of the open stage. Throws `weir::invalid_argument` unless that is `tag`.
  void pop(std::string_view tag);

  /// Frees all but the permanent blocks, and ends every stage. It never waits. Like `pop`, it calls
  /// no driver, except to fence a stream with eager fences.
  void reset();

  [[nodiscard]] arena_stats stats() const;

 private:
  class WEIR_API open_group {
   public:
    explicit open_group(detail::arena_state& state);
    open_group(const open_group&) = delete;
    open_group& operator=(const open_group&) = delete;
    ~open_group();

    void next_member() const;

   private:
    detail::arena_state& state_;
  };

  explicit frame_arena(std::unique_ptr<detail::arena_state> state) noexcept;

  std::unique_ptr<detail::arena_state> state_;
};

}  // namespace weir
