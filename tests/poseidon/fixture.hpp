#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "poseidon/engine.hpp"
#include "poseidon/permutation.hpp"
#include "sector/build.hpp"
#include "support/drivers.hpp"
#include "support/files.hpp"
#include "support/fixtures.hpp"

namespace weir::test {

namespace fs = std::filesystem;
using detail::hash_plainly;
using poseidon::node;

#define NEEDS_POSEIDON_DATA \
  if (!fs::exists(WEIR_POSEIDON_DATA)) GTEST_SKIP() << WEIR_POSEIDON_DATA " is missing"

const nlohmann::json& known_answers();
node node_of(const std::string& hex);
std::string hex_of(const node& value);
std::string sha256_of(std::string_view bytes);
/// From all of the field.
std::vector<node> random_nodes(std::size_t count);
std::vector<node> nodes_in(const fs::path& file);
void write_file(const fs::path& file, std::string_view bytes);

/// All of tree-d.
std::string data_tree_of(const std::string& data);

/// Any power of 8 leaves in each of 1, 2, 8 or 16 base trees.
detail::sector_layout layout_of(std::size_t nodes, std::size_t layers, std::size_t base_trees);

/// A folder, removed again, with `cache`, `unsealed`, and a copy of that as `sealed`. The contents
/// are those of the known answers for that seed.
class made_sector {
 public:
  explicit made_sector(const detail::sector_layout& layout, std::uint64_t seed = 1);
  made_sector(const made_sector&) = delete;
  made_sector& operator=(const made_sector&) = delete;
  ~made_sector() { fs::remove_all(folder); }

  /// The SHA-256 of every file by its name, with the cache's path in `t_aux` left out.
  [[nodiscard]] std::map<std::string, std::string> files() const;
  /// Back to how it was made.
  void unseal() const;
  void overwrite(const fs::path& file, std::size_t index, const node& value) const;
  void flip_bit(const fs::path& file, std::size_t byte, unsigned bit = 0) const;
  void add_data_tree() const;

  fs::path folder;
  detail::sector_job job;  ///< In place.
};

/// Each back end, and the OpenCL kernels for GPUs forced on a CPU driver.
class poseidon_on : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override;

  [[nodiscard]] const poseidon::hasher& kernels() const { return *kernels_; }
  void use(detail::poseidon_handle engine) {
    detail::access::replace_state(*kernels_, std::move(engine));
  }
  [[nodiscard]] const stream& work() const { return *work_; }
  [[nodiscard]] buffer room(std::size_t bytes) { return pool_->allocate(bytes, work()); }
  [[nodiscard]] buffer put(std::span<const node> nodes);
  /// Empty if the kernel reports a fault.
  [[nodiscard]] std::vector<node> hash(std::size_t arity, std::span<const node> inputs);

 private:
  std::optional<poseidon::hasher> kernels_;
  std::optional<stream> work_;
  std::optional<pool> pool_;
};

}  // namespace weir::test
