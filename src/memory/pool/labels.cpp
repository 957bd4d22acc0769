#include "memory/pool/labels.hpp"

#include <algorithm>
#include <utility>

#include <weir/recording.hpp>

#include "device/attention.hpp"

namespace weir {
namespace {

thread_local const detail::label* innermost_label = nullptr;

}  // namespace

label_scope::label_scope(const std::string& label)
    : whole_(std::make_shared<const std::string>(
          innermost_label != nullptr ? **innermost_label + "/" + label : label)),
      outer_(std::exchange(innermost_label, &whole_)) {
  ++detail::reasons_for_attention;
}

label_scope::~label_scope() {
  innermost_label = outer_;
  --detail::reasons_for_attention;
}

detail::as_labelled::as_labelled(label whole) noexcept
    : whole_(std::move(whole)), outer_(std::exchange(innermost_label, whole_ ? &whole_ : nullptr)) {
  ++reasons_for_attention;
}

detail::as_labelled::~as_labelled() {
  innermost_label = outer_;
  --reasons_for_attention;
}

const detail::label* detail::current_label() noexcept {
  return innermost_label;
}

bool detail::is_named(const std::string& whole, std::span<const std::string> names) {
  const std::string parts = "/" + whole + "/";
  return std::any_of(names.begin(), names.end(), [&](const std::string& each) {
    return parts.find("/" + each + "/") != std::string::npos;
  });
}

}  // namespace weir
