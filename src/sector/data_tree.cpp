#include "sector/data_tree.hpp"

#include <fcntl.h>

#include <bit>
#include <memory>
#include <random>
#include <vector>

#include <fmt/core.h>
#include <openssl/evp.h>

#include <weir/error.hpp>

namespace weir::detail {
namespace {

constexpr std::size_t sampled_blocks = 256;

/// Makes the row half as long.
void hash_pairs(std::vector<node>& row) {
  // Looking the digest up takes longer than hashing two nodes, and the context remembers it.
  thread_local const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                                EVP_MD_CTX_free);
  const EVP_MD* digest = EVP_sha256();
  for (std::size_t i = 0; i < row.size() / 2; ++i, digest = nullptr) {
    if (!context || EVP_DigestInit_ex(context.get(), digest, nullptr) != 1 ||
        EVP_DigestUpdate(context.get(), &row[2 * i], 2 * sizeof(node)) != 1 ||
        EVP_DigestFinal_ex(context.get(), row[i].data(), nullptr) != 1) {
      throw error("OpenSSL cannot compute SHA-256");
    }
    row[i].back() &= 0x3F;
  }
  row.resize(row.size() / 2);
}

std::string damage_above(std::size_t first) {
  return fmt::format("is damaged: it does not match its own hashes above node {}", first);
}

}  // namespace

std::optional<data_tree> data_tree::open(const sector_layout& layout, const path& cache,
                                         const std::optional<node>& comm_d) {
  std::optional<file> found = file::if_there(cache / sector_layout::data_tree_name, O_RDONLY);
  if (!found) return std::nullopt;
  data_tree tree(layout, std::move(*found));
  const std::size_t length = 2 * layout.nodes - 1;
  if (tree.rows.size() != length * sizeof(node)) {
    tree.refuse(fmt::format("has {} bytes, but this sector's has {}", tree.rows.size(),
                            length * sizeof(node)));
  }
  // One block from each of as many equal stretches.
  const std::size_t stretch = std::max(layout.nodes / sampled_blocks, layout.block_nodes());
  std::random_device random;
  for (std::size_t start = 0; start < layout.nodes; start += stretch) {
    tree.check_up_to_the_root(start +
                              random() % stretch / layout.block_nodes() * layout.block_nodes());
  }
  if (comm_d && tree.rows.read_one<node>(length - 1) != *comm_d) {
    tree.refuse("is of other data: its root is not the comm_d of PreCommit1");
  }
  return tree;
}

std::size_t data_tree::row_start(std::size_t row) const {
  return 2 * (layout_.nodes - (layout_.nodes >> row));
}

void data_tree::check_block(nodes block, std::size_t first) const {
  std::vector<node> row(block.begin(), block.end());
  while (row.size() > 1) hash_pairs(row);
  const auto height = static_cast<std::size_t>(std::countr_zero(block.size()));
  if (row[0] != rows.read_one<node>(row_start(height) + (first >> height)))
    refuse(damage_above(first));
}

void data_tree::check_up_to_the_root(std::size_t first) const {
  for (std::size_t row = 0; layout_.nodes >> row != 1; ++row) {
    const std::size_t count = std::max<std::size_t>(layout_.block_nodes() >> row, 2);
    const std::size_t start = (first >> row) / count * count;
    std::vector<node> made(count);
    rows.read(std::span(made), row_start(row) + start);
    hash_pairs(made);
    std::vector<node> stored(made.size());
    rows.read(std::span(stored), row_start(row + 1) + start / 2);
    if (made != stored) refuse(damage_above(first));
  }
}

void data_tree::refuse(const std::string& why) const {
  throw invalid_argument(fmt::format(
      "{} {}. Put the right one back, or move it away to take the data from the replica or --data",
      rows.name(), why));
}

}  // namespace weir::detail
