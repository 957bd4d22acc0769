#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

namespace weir::test::simulation {

/// Several callers on one thread, each with a stack of its own. A caller runs until weir calls
/// `give_way`: where it has released a pool's lock, enters the driver, or waits for another thread.
class callers {
 public:
  /// The bodies must not throw.
  explicit callers(const std::vector<std::function<void()>>& bodies);
  callers(const callers&) = delete;
  callers& operator=(const callers&) = delete;
  /// All must have ended.
  ~callers();

  [[nodiscard]] std::size_t size() const { return all_.size(); }
  [[nodiscard]] bool has_ended(std::size_t index) const;
  void give_a_turn(std::size_t index);

 private:
  struct caller;

  std::vector<std::unique_ptr<caller>> all_;
};

}  // namespace weir::test::simulation
