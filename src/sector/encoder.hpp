// Works out what the replica must hold, and writes nothing to it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sector/blocks.hpp"
#include "sector/data_tree.hpp"
#include "sector/earlier_results.hpp"

namespace weir::detail {

/// Whole blocks of one base tree. Its keys are in the field.
struct piece {
  std::size_t first;
  nodes keys;
  std::span<node> encoded;
};

/// Any thread may encode any piece.
class encoder {
 public:
  /// What each kind works with.
  struct surroundings {
    const sector_layout& layout;
    const earlier_results& earlier;
    const file* replica;  ///< Null if there is none yet.
    const file& last_layer;
  };

  virtual ~encoder() = default;

  /// Takes the room for any file of its own.
  virtual void prepare() {}
  /// Fills in `encoded`, and gives whether the replica has that already. Throws
  /// `weir::invalid_argument` unless it is sure of the data, or `earlier_results` will tell.
  [[nodiscard]] virtual bool encode(const piece& part) const = 0;
  /// The same nodes once more, with no need for checks.
  virtual void encode_again(const piece& part) const = 0;
  /// Comes after each piece has been encoded. From then on the replica may be overwritten, and a
  /// run that is cut short loses nothing.
  virtual void secure_the_data() {}

  /// Where the data comes from, and what to do if it proves wrong.
  [[nodiscard]] virtual std::string source() const = 0;
  [[nodiscard]] virtual std::string remedy() const = 0;
};

/// Takes the data from the replica itself.
std::unique_ptr<encoder> encode_in_place(const encoder::surroundings& with, const path& cache);

/// A copy of the data: a file of the user's, tree-d, or both.
struct data_copies {
  std::optional<file> plain;
  std::optional<data_tree> tree;
  bool tree_is_vouched_for = false;

  [[nodiscard]] bool any() const { return plain || tree; }
};

std::unique_ptr<encoder> encode_from(const data_copies& copies, const encoder::surroundings& with);

}  // namespace weir::detail
