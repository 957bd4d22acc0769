#pragma once

#include <memory>
#include <span>
#include <string>

namespace weir::detail {

using label = std::shared_ptr<const std::string>;

/// This thread's innermost one, with the outer ones before it. Null if there is none.
const label* current_label() noexcept;

/// Whether one of the names is a part of the label, between slashes.
bool is_named(const std::string& whole, std::span<const std::string> names);

}  // namespace weir::detail
