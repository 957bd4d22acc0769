// What keeps weir sound in the child of a `fork`, where only the forking thread lives on.
#pragma once

#include <atomic>
#include <cstdint>

namespace weir::detail {

inline std::atomic<std::uint32_t> current_generation{1};

/// 1 in the first process, and one more in each child.
inline std::uint32_t process_generation() noexcept {
  return current_generation.load(std::memory_order_relaxed);
}

/// Enters an object in the process's list of those that a fork must look after. Make it the last
/// member, so that the object is whole for as long as it is listed.
class fork_watch {
 public:
  /// Any may be null. None may make or destroy a `fork_watch`.
  struct actions {
    // A lock that is held across the fork, so that the child finds what it guards in order.
    bool (*try_lock)(void* object) = nullptr;
    void (*unlock)(void* object) = nullptr;
    /// Called in the child, once all those locks are free again.
    void (*repair)(void* object) = nullptr;
  };

  fork_watch(void* object, const actions& to_take) noexcept;
  fork_watch(const fork_watch&) = delete;
  fork_watch& operator=(const fork_watch&) = delete;
  ~fork_watch();

  // The system calls these around each fork.
  static void before_fork() noexcept;
  static void after_fork_in_parent() noexcept;
  static void after_fork_in_child() noexcept;

 private:
  [[nodiscard]] bool lock_soon() const noexcept;
  static void unlock_up_to(const fork_watch* end) noexcept;

  void* object_;
  const actions& actions_;
  fork_watch* previous_ = nullptr;
  fork_watch* next_ = nullptr;
};

/// For a `fork_watch` that only calls `Object::repair_after_fork`.
template <class Object>
inline constexpr fork_watch::actions repair_only{
    .repair = [](void* object) { static_cast<Object*>(object)->repair_after_fork(); }};

}  // namespace weir::detail
