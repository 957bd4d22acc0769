#pragma once

#include <memory>
#include <span>
#include <string>

namespace weir::detail {

using label = std::shared_ptr<const std::string>;

/// This thread's innermost one, with the outer ones before it. Null if there is none.
const label* current_label() noexcept;

/// Gives this thread a block's own label, or none if that is null, in place of the scopes around
/// it.
class as_labelled {
 public:
  explicit as_labelled(label whole) noexcept;
  as_labelled(const as_labelled&) = delete;
  as_labelled& operator=(const as_labelled&) = delete;
  ~as_labelled();

 private:
  label whole_;
  const label* outer_;
};

/// Whether one of the names is a part of the label, between slashes.
bool is_named(const std::string& whole, std::span<const std::string> names);

}  // namespace weir::detail
