#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace weir::detail {

/// The lists, dictionaries, texts and integers of a pickle or of JSON. Throws `bad_trace`.
///
/// Values refer to shared tables, as a pickle's memo does, so nothing is copied or walked
/// recursively, and a container that holds itself is harmless.
class plain_data {
 public:
  enum class kind : std::uint8_t { other, integer, wide_integer, real, text, list, dictionary };

  class value {
   public:
    value() = default;
    value(kind is, std::int64_t payload) : bits_(payload << 3 | static_cast<std::int64_t>(is)) {}

    [[nodiscard]] kind is() const { return static_cast<kind>(bits_ & 7); }
    /// The integer itself, or an index into a table.
    [[nodiscard]] std::int64_t payload() const { return bits_ >> 3; }
    [[nodiscard]] std::size_t index() const { return static_cast<std::size_t>(payload()); }

   private:
    std::int64_t bits_ = 0;
  };

  /// Of protocol 2 to 5. Opcodes that import or call are refused: there is no code here that could
  /// run them. `bytes` must outlive the result.
  static plain_data from_pickle(std::string_view bytes);
  static plain_data from_json(std::string_view text);

  [[nodiscard]] value root() const { return root_; }
  /// Each of these gives nothing for a value of another kind.
  [[nodiscard]] std::optional<std::span<const value>> list(value of) const;
  [[nodiscard]] std::optional<std::string_view> text(value of) const;
  [[nodiscard]] std::optional<double> real(value of) const;
  /// From -2^63 to 2^64 - 1, as its low 64 bits.
  [[nodiscard]] std::optional<std::int64_t> integer(value of) const;
  /// A value of no kind, if `dictionary` is not one or lacks the key.
  [[nodiscard]] value member(value dictionary, std::string_view key) const;

 private:
  class machine;
  class json_walk;

  struct container {
    std::vector<value> items;  // of a dictionary: key, value, key, value
    std::size_t depth = 1;
  };

  value root_;
  std::vector<container> containers_;
  std::vector<std::string_view> texts_;
  std::vector<std::int64_t> wide_integers_;
  std::vector<double> reals_;
  std::shared_ptr<void> text_owner_;
};

}  // namespace weir::detail
