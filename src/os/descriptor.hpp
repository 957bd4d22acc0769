// Open files, and sending them to another process.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

namespace weir::detail {

/// Closes its file in the end. No program that the process starts inherits one.
class descriptor {
 public:
  descriptor() = default;
  explicit descriptor(int number) : number_(number) {}
  descriptor(descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  descriptor& operator=(descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// All of these throw `weir::error` if the system refuses.

descriptor duplicate(int number);

/// A file of zeros in memory, whose size nobody can change. Empty if there is no memory.
descriptor make_memory_file(std::size_t bytes);
/// Null if there are no addresses. A file that is shorter is refused.
std::byte* map_shared(const descriptor& file, std::size_t bytes);
void unmap_shared(std::byte* first, std::size_t bytes) noexcept;

void send_with_file(int socket, std::span<const std::byte> message, const descriptor& file);
/// Fills all of `message`. The result is empty if no file came with it.
descriptor receive_with_file(int socket, std::span<std::byte> message);

/// Two ends of a flag that is raised once. It is broken if the first end is closed before that.
std::pair<descriptor, descriptor> make_flag();
enum class flag_state { down, raised, broken };
void raise_flag(const descriptor& first_end) noexcept;
/// If it `waits`, the result is never `down`.
flag_state look_at_flag(const descriptor& second_end, bool waits) noexcept;

}  // namespace weir::detail
