#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "blocks/size_table.hpp"
#include "blocks/size_tree.hpp"

namespace weir::detail {

/// The blocks of one shelf, by size. Real programs leave a few dozen holes, and those lie in a
/// table. When it cannot take a block, all move to a tree, until few are left.
class size_index {
 public:
  [[nodiscard]] bool empty() const { return (few_.ids().size() | in_tree_) == 0; }

  [[nodiscard]] bool in_table() const { return in_tree_ == 0; }
  /// Whether the blocks are in the table, and one more of up to `size` bytes could join them.
  [[nodiscard]] bool table_takes(std::size_t size) const {
    return in_table() && few_.ids().size() < size_table::capacity - 1 &&
           size < size_table::size_limit;
  }
  size_table& table() { return few_; }

  void insert(block* blocks, block_id id) {
    if (table_takes(blocks[id].size)) return few_.insert(blocks, id);
    if (in_table()) move_to_tree(blocks);
    many_.insert(blocks, id);
    ++in_tree_;
  }

  /// For a block that is likely to go next. It may take the table's last slot, so that its visit
  /// leaves the order of the others as it was.
  void insert_briefly(block* blocks, block_id id) {
    const bool fits = in_table() && few_.ids().size() < size_table::capacity &&
                      blocks[id].size < size_table::size_limit;
    fits ? few_.insert(blocks, id) : insert(blocks, id);
  }

  void remove(block* blocks, block_id id) {
    if (in_table()) return few_.remove(blocks, id);
    many_.remove(blocks, id);
    if (--in_tree_ == size_table::capacity / 2) move_to_table(blocks);
  }

  void resize(block* blocks, block_id id, std::size_t size) {
    if (in_table()) [[unlikely]] {
      if (size < size_table::size_limit) return few_.resize(blocks, id, size);
      move_to_tree(blocks);
    }
    many_.remove(blocks, id);
    blocks[id].size = size;
    many_.insert(blocks, id);
  }

  /// The smallest block of at least `size` bytes, or `no_block`.
  [[nodiscard]] block_id best_fit(const block* blocks, std::size_t size) const {
    if (!in_table()) return many_.best_fit(blocks, size);
    return few_.ids().empty() ? no_block : few_.best_fit(blocks, size);
  }

  /// Appends every block's id.
  void list(const block* blocks, std::vector<block_id>& ids) const {
    if (!in_table()) return many_.list(blocks, ids);
    ids.insert(ids.end(), few_.ids().begin(), few_.ids().end());
  }

  /// Empties the index, calling `visit(id)` for each block. That may file the block elsewhere.
  template <class Visit>
  void drain(block* blocks, Visit visit) {
    if (std::exchange(in_tree_, 0) != 0) return many_.drain(blocks, visit);
    while (!few_.ids().empty()) {
      const block_id id = few_.ids().back();
      few_.remove(blocks, id);
      visit(id);
    }
  }

 private:
  [[gnu::cold, gnu::noinline]] void move_to_tree(block* blocks) {
    const std::size_t count = few_.ids().size();
    drain(blocks, [&](block_id id) { many_.insert(blocks, id); });
    in_tree_ = static_cast<std::uint32_t>(count);
  }

  [[gnu::cold, gnu::noinline]] void move_to_table(block* blocks) {
    if (many_.best_fit(blocks, size_table::size_limit) != no_block) return;
    drain(blocks, [&](block_id id) { few_.insert(blocks, id); });
  }

  std::uint32_t in_tree_ = 0;
  size_table few_;
  size_tree many_;
};

}  // namespace weir::detail
