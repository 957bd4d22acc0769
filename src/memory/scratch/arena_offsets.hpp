#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <weir/frame_arena.hpp>

namespace weir::detail {

/// The arithmetic of a frame arena, which measuring and binding share. A frame's blocks grow up
/// from offset 0, and permanent ones down from the end. Whatever throws has changed nothing.
class arena_offsets {
 public:
  struct block {
    std::size_t offset = 0;
    /// Blocks that are live at once overlap only if their layers differ.
    std::size_t layer = 0;
  };

  /// Every block starts and ends at a multiple of `granule`.
  arena_offsets(std::size_t capacity, std::size_t granule)
      : capacity_(capacity), granule_(granule), floor_(capacity), strictest_(granule) {}

  block allocate(std::string_view name, std::size_t bytes, std::size_t alignment);
  block permanent(std::string_view name, std::size_t bytes, std::size_t alignment);

  void push(std::string_view tag);
  /// These two return whether they freed any bytes.
  bool pop(std::string_view tag);
  bool reset();

  void begin_group();
  void next_member();
  void end_group() noexcept;

  /// The capacity in which all that was done so far can be done again.
  [[nodiscard]] std::size_t needed_bytes() const;
  [[nodiscard]] arena_stats stats() const;

 private:
  struct named_block {
    std::string name;
    std::size_t bytes;
    std::size_t alignment;
    block placed;
  };

  struct stage {
    std::size_t tag;
    std::size_t begin;
    std::size_t layers;  // that were in use before it
  };

  struct group {
    std::size_t begin;
    std::size_t end;     // of its largest finished member
    std::size_t stages;  // that are open around it
    std::size_t layer;   // around it
  };

  std::size_t checked_alignment(std::size_t alignment);
  /// The end of the frame's blocks, with those of every member of the open groups.
  [[nodiscard]] std::size_t frame_end() const;
  [[noreturn]] void overflow(std::string_view name, std::size_t bytes, std::size_t left) const;

  std::size_t capacity_;
  std::size_t granule_;
  std::size_t top_ = 0;
  std::size_t peak_ = 0;
  std::size_t floor_;  // of the permanent blocks
  std::size_t strictest_;
  std::size_t layer_ = 0;
  std::size_t layers_ = 1;
  std::vector<named_block> permanent_;
  std::vector<tag_usage> tags_;
  std::vector<stage> stages_;
  std::vector<group> groups_;
};

}  // namespace weir::detail
