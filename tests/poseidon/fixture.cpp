#include "poseidon/fixture.hpp"

#include <openssl/sha.h>

#include <bit>
#include <cstring>
#include <fstream>

#include <fmt/format.h>

#include "support/shared_contexts.hpp"

extern const void* const weir_poseidon_fatbin;

namespace weir::test {
namespace {

node sha256(const void* first, std::size_t bytes) {
  node digest{};
  SHA256(static_cast<const unsigned char*>(first), bytes, digest.data());
  return digest;
}

fs::path make_folder() {
  std::string name = fs::temp_directory_path() / "weir sector é-XXXXXX";
  return mkdtemp(name.data());
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(each, poseidon_on,
                         testing::Values("cpu", "cuda", "hip", "opencl", "opencl_for_gpus"),
                         [](const auto& info) { return std::string(info.param); });

const nlohmann::json& known_answers() {
  static const auto all = nlohmann::json::parse(read_file(WEIR_POSEIDON_DATA "/vectors.json"));
  return all;
}

node node_of(const std::string& hex) {
  node value{};
  for (std::size_t i = 0; i < value.size(); ++i)
    value[i] = std::stoi(hex.substr(2 * i, 2), nullptr, 16);
  return value;
}

std::string hex_of(const node& value) {
  return fmt::format("{:02x}", fmt::join(value, ""));
}

std::string sha256_of(std::string_view bytes) {
  return hex_of(sha256(bytes.data(), bytes.size()));
}

std::vector<node> random_nodes(std::size_t count) {
  static std::mt19937_64 random(1);
  std::vector<node> made(count);
  for (node& each : made) {
    do {
      each = std::bit_cast<node>(detail::uint256{random(), random(), random(), random() >> 1});
    } while (!detail::in_field(each));
  }
  return made;
}

std::vector<node> nodes_in(const fs::path& file) {
  const std::string bytes = read_file(file);
  std::vector<node> nodes(bytes.size() / sizeof(node));
  std::memcpy(nodes.data(), bytes.data(), bytes.size());
  return nodes;
}

void write_file(const fs::path& file, std::string_view bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

std::string data_tree_of(const std::string& data) {
  std::string rows = data;
  for (std::size_t at = 0; at + sizeof(node) != rows.size(); at += 2 * sizeof(node)) {
    const node parent = sha256(&rows[at], 2 * sizeof(node));
    rows.append(parent.begin(), parent.end()).back() &= 0x3F;
  }
  return rows;
}

detail::sector_layout layout_of(std::size_t nodes, std::size_t layers, std::size_t base_trees) {
  detail::sector_layout made(2 * kib, layers);
  made.nodes = nodes;
  made.base_trees = base_trees;
  made.leaves = nodes / base_trees;
  made.height = std::countr_zero(made.leaves) / 3;
  return made;
}

made_sector::made_sector(const detail::sector_layout& layout, std::uint64_t seed)
    : folder(make_folder()), job{layout, folder / "cache", folder / "sealed"} {
  fs::create_directory(job.cache);
  for (std::uint64_t layer = 0; layer <= layout.layers; ++layer) {
    std::string bytes;
    for (std::uint64_t i = 0; i < layout.nodes; ++i) {
      const std::array source{seed, layer, i};
      const node label = sha256(source.data(), sizeof(source));
      bytes.append(label.begin(), label.end()).back() &= 0x3F;
    }
    write_file(
        layer == 0 ? folder / "unsealed" : job.cache / detail::sector_layout::layer_name(layer - 1),
        bytes);
  }
  unseal();
}

std::map<std::string, std::string> made_sector::files() const {
  std::map<std::string, std::string> all;
  for (const auto& each : fs::recursive_directory_iterator(folder)) {
    if (!each.is_regular_file()) continue;
    std::string bytes = read_file(each);
    if (bytes == job.layout.t_aux(job.cache)) bytes = job.layout.t_aux("cache");
    all[each.path().filename()] = sha256_of(bytes);
  }
  return all;
}

void made_sector::unseal() const {
  for (const auto& each : fs::directory_iterator(job.cache)) {
    if (!each.path().filename().string().starts_with("sc-02-data-layer")) fs::remove(each);
  }
  write_file(job.replica, read_file(folder / "unsealed"));
}

void made_sector::overwrite(const fs::path& file, std::size_t index, const node& value) const {
  std::string bytes = read_file(folder / file);
  std::memcpy(&bytes.at(index * sizeof(node)), value.data(), sizeof(node));
  write_file(folder / file, bytes);
}

void made_sector::flip_bit(const fs::path& file, std::size_t byte, unsigned bit) const {
  std::string bytes = read_file(folder / file);
  bytes.at(byte) = static_cast<char>(bytes.at(byte) ^ 1 << bit);
  write_file(folder / file, bytes);
}

void made_sector::add_data_tree() const {
  write_file(job.cache / detail::sector_layout::data_tree_name,
             data_tree_of(read_file(folder / "unsealed")));
}

void poseidon_on::SetUp() {
  const std::string_view backend = GetParam().substr(0, GetParam().find('_'));
  std::optional<device> gpu;
  try {
    gpu = open(backend);
  } catch (const error& missing) {
    GTEST_SKIP() << missing.what();
  }
  share_context(*gpu);
  if (backend == "cuda" && weir_poseidon_fatbin == nullptr) GTEST_SKIP() << "nvcc was missing";
  if (GetParam().ends_with("for_gpus")) {
    detail::access::replace_state(
        kernels_.emplace(open("cpu")),
        detail::load_poseidon_on_opencl(*gpu, detail::kernel_shape::for_gpus));
  } else {
    kernels_.emplace(*gpu);
  }
  ASSERT_THAT(detail::access::state(kernels()).owner().info().name,
              testing::StartsWith(std::string(backend)));
  work_ = gpu->make_stream();
  pool_.emplace(*gpu);
}

buffer poseidon_on::put(std::span<const node> nodes) {
  buffer made = room(nodes.size_bytes());
  work().upload(made, nodes);
  work().synchronize();
  return made;
}

std::vector<node> poseidon_on::hash(std::size_t arity, std::span<const node> inputs) {
  const std::size_t count = inputs.size() / arity;
  const buffer in = put(inputs);
  // The digests, a node that must stay as it is, and the fault.
  std::vector<node> found(count + 2);
  const buffer out = put(found);
  kernels().hash(arity, in, span(out).subspan(0, count * sizeof(node)), count,
                 span(out).subspan(out.size() - 4, 4), work());
  work().download(std::span(found), out);
  work().synchronize();
  const node untouched{};
  EXPECT_EQ(found[count], untouched);
  found.resize(found.back() == untouched ? count : 0);
  return found;
}

}  // namespace weir::test
